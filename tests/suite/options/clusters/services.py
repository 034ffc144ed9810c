"""What a walled site has: a proxy, mirrors of the lab's mirror, an OIDC issuer and a token webhook.

Only the proxy knows the names under .test, and it leads nowhere but here and to the lab's mirror.
"""

import base64
import http.client
import http.server
import json
import pathlib
import select
import shutil
import socket
import socketserver
import ssl
import threading
import time
import urllib.parse

import jwt
from cryptography.hazmat.primitives import serialization

MIRROR = "198.18.1.1:8480"
ISSUER = "https://198.18.1.13"
LOGIN = "Basic " + base64.b64encode(b"me:hunter2@+").decode()
KEY = serialization.load_pem_private_key(pathlib.Path("issuer.key").read_bytes(), None)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_request(self, code="-", size="-"):
        with open("requests.log", "a") as log:
            print(self.client_address[0], self.command, self.path, int(code), file=log)

    def answer(self, body, status=200, challenge=None):
        body = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if challenge:
            self.send_header(challenge, 'Basic realm="site"')
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def relay(self, path):
        connection = http.client.HTTPConnection(MIRROR)
        connection.request(self.command, path)
        response = connection.getresponse()
        self.send_response(response.status)
        for name in ("Content-Type", "Content-Length", "Docker-Content-Digest"):
            if name in response.headers:
                self.send_header(name, response.headers[name])
        self.end_headers()
        shutil.copyfileobj(response, self.wfile, 1 << 20)

    def do_HEAD(self):
        self.do_GET()


class Proxy(Handler):
    def admits(self, is_known):
        if self.headers["Proxy-Authorization"] != LOGIN:
            return self.answer({}, 407, "Proxy-Authenticate")
        return is_known or self.answer({}, 403)

    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        if self.admits(url.netloc in (MIRROR, "plain.test")):
            self.relay(url.path)

    def do_CONNECT(self):
        if not self.admits(self.path.endswith(".test:443") and self.path != "plain.test:443"):
            return
        self.close_connection = True
        with socket.create_connection(("127.0.0.1", 443)) as site:
            self.send_response(200)
            self.end_headers()
            other = {site: self.connection, self.connection: site}
            while data := (source := select.select(other, [], [])[0][0]).recv(1 << 20):
                other[source].sendall(data)


class Site(Handler):
    def do_GET(self):
        if self.path == "/.well-known/openid-configuration":
            self.answer({"issuer": ISSUER, "jwks_uri": f"{ISSUER}/keys"})
        elif self.path == "/keys":
            self.answer(
                {"keys": [json.loads(jwt.algorithms.RSAAlgorithm.to_jwk(KEY.public_key()))]}
            )
        elif (
            self.headers["Host"] in ("packages.test", "mirror.test")
            and self.headers["Authorization"] != LOGIN
        ):
            self.answer({}, 401, "WWW-Authenticate")
        else:
            self.relay(self.path)

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = {
            "authenticated": review["spec"]["token"] == "known",
            "user": {"username": "bob", "groups": ["hooked"]},
        }
        self.answer({**review, "status": status})


class Server(socketserver.ThreadingTCPServer):
    request_queue_size = 128


def main():
    for audience in ("kubernetes", "another"):
        claims = {
            "iss": ISSUER,
            "aud": audience,
            "sub": "alice",
            "teams": ["ops"],
            "exp": int(time.time()) + 3600,
        }
        pathlib.Path(f"{audience}.jwt").write_text(jwt.encode(claims, KEY, "RS256"))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("site.crt", "site.key")
    site, proxy = Server(("", 443), Site), Server(("", 3128), Proxy)
    site.socket = tls.wrap_socket(site.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=site.serve_forever, daemon=True).start()
    pathlib.Path("requests.log").touch()
    proxy.serve_forever()


main()
