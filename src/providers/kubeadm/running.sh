# The steps on a node that has joined. They follow those of host.sh, and are run in the same way.
# shellcheck shell=bash disable=SC2154

PKI=/etc/kubernetes/pki

# The kubelet stays as it is until the control plane has been upgraded.
install_kubeadm() {
  trust_certificates
  if [[ -z $install_script ]] && has apt-get; then
    use_proxy
    [[ $(kubeadm version -o short) == "v$version" ]] || install_packages kubeadm
  else
    install_programs
  fi
}

# The kubelet starts it again. Left to itself, it would wait a minute for its watches to end.
restart_api() {
  local pid waited
  pid=$(pidof -s kube-apiserver) || return 0
  kill "$pid" || return 0
  for ((waited = 0; waited < 5; waited++)); do
    sleep 1
    [[ -e /proc/$pid ]] || return 0
  done
  kill -KILL "$pid" || true
}

upgrade() {
  write_settings
  # The mark has set_up restart the kubelet.
  touch /run/kplan-restart-kubelet
  # Its health check fails while evicted pods are still starting.
  # shellcheck disable=SC2086
  retry kubeadm upgrade $action --patches "$OWN/patches"
}

# Writes the certificates and the static pods anew. A patch that differs each time restarts the pods.
reconfigure() {
  local settings=(--config "$OWN/kubeadm.yaml") file
  write_settings
  kubeadm config validate "${settings[@]}"
  # A renewal would keep the old names.
  for file in "$PKI"/apiserver.{crt,key}; do [[ ! -e $file ]] || mv "$file" "$file.old"; done
  if ! kubeadm init phase certs apiserver "${settings[@]}"; then
    for file in "$PKI"/apiserver.{crt,key}; do mv "$file.old" "$file"; done
    return 1
  fi
  rm -f "$PKI"/apiserver.{crt,key}.old
  kubeadm certs renew all "${settings[@]}"
  [[ ! -e /etc/kubernetes/manifests/etcd.yaml ]] || kubeadm init phase etcd local "${settings[@]}"
  kubeadm init phase control-plane all "${settings[@]}"
}

update_kubelet_config() {
  local before
  write_settings
  before=$(cksum /var/lib/kubelet/config.yaml)
  retry kubeadm upgrade node phase kubelet-config --patches "$OWN/patches"
  [[ $(cksum /var/lib/kubelet/config.yaml) == "$before" ]] || systemctl restart kubelet
}

register_again() {
  forget_pod_range
  systemctl restart kubelet
}

# Stores the configuration in the cluster, where joins and upgrades read it.
publish() {
  local add_on
  write_settings
  retry kubeadm init phase upload-config all --config "$OWN/kubeadm.yaml"
  for add_on in $add_ons; do retry kubeadm init phase addon "$add_on" --config "$OWN/kubeadm.yaml"; done
}

certificates() {
  local file
  for file in "$PKI"/{apiserver*,front-proxy-client,etcd/{server,peer,healthcheck-client}}.crt; do
    [[ ! -e $file ]] || cat "$file"
  done
  for file in /etc/kubernetes/{admin,controller-manager,scheduler}.conf; do
    [[ ! -e $file ]] || sed -n 's/^ *client-certificate-data: //p' "$file" | base64 -d
  done
}

# serves PORT FILE: waits out a restart.
serves() {
  local served end=$((SECONDS + 180))
  while ((SECONDS < end)); do
    served=$({ timeout 10 openssl s_client -connect "127.0.0.1:$1" </dev/null 2>/dev/null || true; } | openssl x509 -noout -fingerprint) &&
      [[ $served == "$(openssl x509 -noout -fingerprint -in "$2")" ]] && return
    sleep 2
  done
  return 1
}

check_served() {
  serves 6443 $PKI/apiserver.crt || die "The API server does not serve $PKI/apiserver.crt."
  [[ ! -e /etc/kubernetes/manifests/etcd.yaml ]] || serves 2379 $PKI/etcd/server.crt ||
    die "etcd does not serve $PKI/etcd/server.crt."
}

# As it stops, the API server takes itself out of the Service `kubernetes`, for which it needs its etcd.
stop_api() {
  local waited
  [[ -e $OWN/owner && $(<"$OWN/owner") == "$owner" ]] || return 0
  rm -f /etc/kubernetes/manifests/kube-{apiserver,controller-manager,scheduler}.yaml
  for ((waited = 0; waited < 30; waited++)); do
    (: </dev/tcp/127.0.0.1/6443) 2>/dev/null || return 0
    sleep 1
  done
}

# The host has no etcdctl, but the container of its etcd does.
snapshot() {
  local pid
  pid=$(pidof -s etcd) || die 'etcd is not running.'
  install -d -m 700 "${file%/*}"
  ETCDCTL_API=3 "/proc/$pid/root/usr/local/bin/etcdctl" --endpoints https://127.0.0.1:2379 --command-timeout 10m \
    --cacert $PKI/etcd/ca.crt --cert $PKI/etcd/healthcheck-client.crt --key $PKI/etcd/healthcheck-client.key \
    snapshot save "$file"
}

read_part() { dd if="$file" bs="$size" skip="$part" count=1 status=none | base64 -w 0; }

write_part() {
  install -d -m 700 "${file%/*}"
  ((part > 0)) || install -m 600 /dev/null "$file"
  base64 -d <<<"$text" >>"$file"
}

copy_data() {
  install -d -m 700 "${file%/*}" "$file"
  [[ ! -e /var/lib/etcd/member ]] || cp -a /var/lib/etcd/member "$file"
}

require_ctr() { has ctr || die "A restore needs containerd's ctr, to get at the tools in etcd's image."; }

# Makes the data of a new etcd with one member. The revision jumps, so that no client trusts its cache.
unpack_snapshot() {
  local image tools tool status=0
  require_ctr
  put 644 "$OWN/owner" "$owner" || true
  write_settings
  image=$(kubeadm config images list --config "$OWN/kubeadm.yaml" | grep '/etcd:')
  retry kubeadm config images pull --config "$OWN/kubeadm.yaml"
  rm -rf /var/lib/etcd/{restored,member}
  install -d -m 700 /var/lib/etcd
  tools=$(mktemp -d)
  ctr -n k8s.io images mount "$image" "$tools"
  tool=$tools/usr/local/bin/etcdutl
  [[ -x $tool ]] || tool=$tools/usr/local/bin/etcdctl
  ETCDCTL_API=3 "$tool" snapshot restore "$file" --data-dir /var/lib/etcd/restored --name "$name" \
    --initial-cluster "$name=$peer" --initial-advertise-peer-urls "$peer" --initial-cluster-token "$fresh" \
    --bump-revision 1000000000 --mark-compacted || status=$?
  ctr -n k8s.io images unmount --rm "$tools"
  rmdir "$tools"
  ((status == 0))
  mv /var/lib/etcd/restored/member /var/lib/etcd
  rm -r /var/lib/etcd/restored "$file"
}

remove_file() { rm -f "$file"; }

read_file() { [[ ! -e $file ]] || cat "$file"; }

defaults() { kubeadm config print init-defaults --component-configs KubeletConfiguration,KubeProxyConfiguration; }

# The kubelet's, and the address that a control plane advertises.
running_flags() {
  local pid
  ! pid=$(pidof -s kubelet) || tr '\0' '\n' <"/proc/$pid/cmdline"
  grep -so -- '--advertise-address=.*' /etc/kubernetes/manifests/kube-apiserver.yaml || true
}

# Marks an imported host, if it is still in the cluster that it was found in.
claim() {
  local own=/etc/containerd/config.toml
  [[ -e $PKI/ca.crt && $(sha256sum <$PKI/ca.crt) == "$authority "* ]] || return 0
  [[ ! -e $own || -e $OWN/owner ]] || cp "$own" "$own.before-kplan"
  put 644 "$OWN/joined" "$membership" || true
  put 644 "$OWN/owner" "$owner" || true
}
