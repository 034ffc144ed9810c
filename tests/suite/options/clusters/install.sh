# shellcheck shell=bash
cd "$(mktemp -d)" || exit
for package in {kubeadm,kubelet}_"$KUBERNETES_VERSION" kubernetes-cni_1.1.1; do
  curl -fsSO "http://198.18.1.1:8480/core:/stable:/v${KUBERNETES_VERSION%.*}/deb/amd64/$package-1.1_amd64.deb"
done
apt-get -q update
apt-get -qy --no-install-recommends install containerd ./*.deb
echo "$KUBERNETES_VERSION" >>/root/installs
