//! The `http` data source, against servers on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use crate::support::*;

const ONE: &str = "7692c3ad3540bb803c020b3aee66cd8887123234ea0c6e7143c0add73ff431ed";
const TWO: &str = "3fc4ccfe745870e2c0d99f71f30ff0656c8dedd41cc1d7d3d376b0dbe685e2f3";

/// Gives every request the same reply. With an empty one, it keeps the client waiting.
struct Server {
    url: String,
    reply: Arc<Mutex<Vec<u8>>>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    fn start(body: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url, reply: Arc::default(), requests: Arc::default() };
        let (reply, requests) = (server.reply.clone(), server.requests.clone());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let head = head.collect::<Vec<_>>().join("\n");
                requests.lock().unwrap().push(head);
                let reply = reply.lock().unwrap().clone();
                let _ = stream.write_all(&reply);
                let _ = std::io::copy(&mut stream, &mut std::io::sink());
            }
        });
        server.answer("200 OK", body);
        server
    }

    /// `status` may be followed by header lines.
    fn answer(&self, status: &str, body: impl AsRef<[u8]>) {
        let body = body.as_ref();
        let head =
            format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
        *self.reply.lock().unwrap() = [head.as_bytes(), body].concat();
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn fetching(url: &str, attributes: &str) -> TestEnv {
    let env = TestEnv::new();
    env.config(format!(
        r#"
        data "http" "a" {{
          url = "{url}/file"
          {attributes}
        }}
        output "body" {{ value = data.http.a.response_body }}
        output "base64" {{ value = data.http.a.response_body_base64 }}
        "#
    ));
    env
}

#[test]
fn a_body_is_fetched_once_and_moved_only_by_update() {
    let server = Server::start("one");
    let env = fetching(&server.url, "");
    env.apply();
    assert!(env.read("kplan.lock").contains(ONE));
    server.answer("404 Not Found", "");
    env.plan().has_no_changes();
    server.answer("200 OK", "two");
    env.plan().has_no_changes();
    assert_eq!((env.output_str("body"), server.requests().len()), ("one".into(), 1));

    env.run(&["update"]).succeeds();
    assert!(env.read("kplan.lock").contains(TWO));
    env.apply();
    assert_eq!(env.output("body"), "two");
}

#[test]
fn a_fresh_clone_accepts_only_the_pinned_body() {
    let server = Server::start("one");
    let env = fetching(&server.url, "");
    env.plan().has_changes();
    env.remove(".kplan");
    server.answer("200 OK", "two");
    env.plan().fails().says("changed since it was pinned").says("kplan update");
    server.answer("200 OK", "one");
    env.plan_with(&["--locked"]).has_changes().says("\"one\"");
}

#[test]
fn an_expected_digest_is_enforced() {
    let server = Server::start("two");
    let env = fetching(&server.url, &format!("sha256 = \"{}\"", ONE.to_uppercase()));
    env.plan().fails().says(TWO);
    server.answer("200 OK", "one");
    env.apply();
    assert_eq!(env.output("body"), "one");
}

#[test]
fn a_body_that_is_not_text_comes_in_base64() {
    let server = Server::start("");
    server.answer("200 OK", [0, 255, 10]);
    let env = fetching(&server.url, "");
    env.apply();
    assert_eq!(env.output("base64"), "AP8K");
}

#[test]
fn a_token_goes_to_its_own_server_alone_and_may_be_renewed() {
    let (first, second) = (Server::start(""), Server::start("one"));
    first.answer(&format!("302 Found\r\nLocation: {}/elsewhere", second.url), "");
    let env = fetching(&first.url, r#"request_headers = { Private-Token = "hunter2" }"#);
    env.apply().never_says("hunter2");
    assert!(first.requests()[0].contains("private-token: hunter2"));
    assert!(!second.requests()[0].contains("hunter2"));

    let lock = env.read("kplan.lock");
    assert!(!lock.contains("hunter2"));
    env.edit("main.kp", "hunter2", "hunter3");
    env.plan_with(&["--locked"]).has_no_changes();
    assert_eq!(env.read("kplan.lock"), lock);
}

#[test]
fn proxy_variables_are_followed() {
    let (origin, proxy) = (Server::start("one"), Server::start("two"));
    for (no_proxy, body) in [("", "two"), ("127.0.0.1", "one")] {
        let env = fetching(&origin.url, "");
        env.set_env("HTTP_PROXY", &proxy.url);
        env.set_env("no_proxy", no_proxy);
        env.apply();
        assert_eq!(env.output("body"), body);
    }
}

#[test]
fn a_failed_request_says_why_and_pins_nothing() {
    let server = Server::start("");
    let env = fetching(&server.url, "");
    server.answer("403 Forbidden", "");
    env.plan().fails().says("403 Forbidden");
    server.answer("302 Found\r\nLocation: /again", "");
    env.plan().fails().says("more than 10 times");
    server.answer("200 OK", vec![b'x'; (16 << 20) + 1]);
    env.plan().fails().says("larger than 16 MiB");
    assert!(!env.path("kplan.lock").exists());

    server.reply.lock().unwrap().clear();
    fetching(&server.url, "request_timeout_ms = 100").plan().fails().says("within 100 ms");
}

#[test]
fn a_request_that_cannot_be_made_is_refused_unsent() {
    let server = Server::start("one");
    let with_login = server.url.replace("//", "//me:pw@");
    for (url, attributes, message) in [
        ("file:///nowhere", "", "must start with"),
        (&with_login, "", "request_headers"),
        (&server.url, r#"sha256 = "abc""#, "64 hex digits"),
        (&server.url, r#"ca_cert_pem = "nothing""#, "no certificate"),
        (&server.url, r#"request_headers = { Token = "a\nb" }"#, "line break"),
    ] {
        fetching(url, attributes).plan().fails().says(message);
    }
    assert_eq!(server.requests().len(), 0);
}
