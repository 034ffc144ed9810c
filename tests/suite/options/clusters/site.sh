# Makes the site's keys, and starts its etcd and services.py, on the third host.
# shellcheck shell=bash
cd /root || exit
mirror=http://198.18.1.1:8480

# certify NAME OPTION...
certify() {
  openssl ecparam -genkey -noout -name prime256v1 -out "$1.key"
  openssl req -x509 -days 2 -key "$1.key" -subj "/CN=$1" -out "$1.crt" "${@:2}"
}
leaf=(-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE)
certify ca
certify front-proxy
certify client "${leaf[@]}"
certify site "${leaf[@]}" -addext subjectAltName=IP:198.18.1.13,DNS:packages.test,DNS:images.test,DNS:mirror.test
openssl ecparam -genkey -noout -name prime256v1 -out accounts.key
openssl genrsa -out issuer.key 2048

layer=$(curl -fsS $mirror/v2/k8s/etcd/manifests/3.5.21-0 | grep -o 'sha256:[0-9a-f]*' | tail -n 1)
curl -fsS "$mirror/v2/k8s/etcd/blobs/$layer" | tar -x
systemd-run --same-dir /root/lab/real/etcd --unsafe-no-fsync \
  --{listen,advertise}-client-urls=https://198.18.1.13:2379 \
  --cert-file site.crt --key-file site.key --trusted-ca-file ca.crt --client-cert-auth
systemd-run --same-dir python3 services.py
until [[ -e requests.log ]]; do
  ((SECONDS < 60)) || exit 1
  sleep 0.2
done
