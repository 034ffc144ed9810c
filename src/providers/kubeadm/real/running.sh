# The steps on a node that has joined. They follow those of host.sh, and are run in the same way.
# shellcheck shell=bash disable=SC2154

KUBELET_CERTIFICATE=/var/lib/kubelet/pki/kubelet-client-current.pem

# An image that cannot be pulled here is left to kubeadm and the kubelet, which may have logins for it.
fetch_version() {
  local folder image
  [[ -z $install_script ]] && has apt-get || return 0
  use_proxy
  folder=$(mktemp -d -p /var/tmp)
  # shellcheck disable=SC2064
  trap "rm -rf '$folder' $CONTAINERD_SOURCE" EXIT
  if lacks_containerd; then
    add_containerd_repository
    (cd "$folder" && apt_get download "containerd.io=$containerd_version-*" && mv ./*.deb /var/cache/apt/archives)
  fi
  ! is_installed || return 0
  install_packages --download-only kubeadm kubelet kubectl
  echo "$version" >"$FETCHED"
  # Only the new kubeadm knows which images it wants.
  for image in /var/cache/apt/archives/kubeadm_"$version"-*.deb; do [[ ! -e $image ]] || dpkg-deb -x "$image" "$folder"; done
  PATH=$folder/usr/bin:$PATH
  if $is_control_plane; then
    pull_images || true
  elif has ctr; then
    for image in $(kubeadm config images list --kubernetes-version "v$version" --image-repository "$image_repository"); do
      [[ $image != */kube-proxy:* && $image != */pause:* ]] ||
        timeout 120 ctr -n k8s.io images pull --hosts-dir /etc/containerd/kplan.d "$image" >/dev/null || true
    done
  fi
}

# The kubelet stays as it is until the control plane has been upgraded.
install_kubeadm() {
  trust_certificates
  if [[ -z $install_script ]] && has apt-get; then
    use_proxy
    install_containerd
    [[ $(kubeadm version -o short) == "v$version" ]] || install_packages kubeadm
    check_containerd
    # kubeadm's own checks ask the containerd that runs.
    [[ ! -e $RESTART_CONTAINERD ]] || configure_containerd
  else
    install_programs
  fi
}

# restart_programs NAME...: those of the static pods, which the kubelet starts again. Left to themselves, they would wait
# a minute for their watches to end.
restart_programs() {
  local pid pids=() waited
  for pid in $(pidof "$@"); do ! grep -qsF =/etc/kubernetes/ "/proc/$pid/cmdline" || pids+=("$pid"); done
  ((${#pids[@]})) || return 0
  kill "${pids[@]}" || return 0
  for ((waited = 0; waited < 25; waited++)); do
    sleep 0.2
    kill -0 "${pids[@]}" 2>/dev/null || return 0
  done
  kill -KILL "${pids[@]}" || true
}

restart_api() { restart_programs kube-apiserver; }

# Has the kubelet use the cluster's endpoint until its next start, which is when it reads the file.
send_kubelet_to_endpoint() {
  local file=/etc/kubernetes/kubelet.conf endpoint waited
  endpoint=$(sed -n 's/^ *server: //p' /etc/kubernetes/admin.conf)
  sed -i.own -E "s|^( *server:) .*|\1 $endpoint|" $file
  systemctl restart kubelet || true
  for ((waited = 0; waited < 50; waited++)); do
    ! (: </dev/tcp/127.0.0.1/10250) 2>/dev/null || break
    sleep 0.2
  done
  mv $file.own $file
}

# shellcheck disable=SC2086
run_upgrade() { kubeadm upgrade $action --patches "$OWN/patches"; }

# kubeadm restarts etcd under the API server, which then stalls for up to a minute. Its clients keep their connections,
# even to a member that has left the balancer, so their nodes would turn not Ready. The host's own kubelet would not
# even start the new etcd until its request has timed out.
upgrade_aside() {
  local manifest=/etc/kubernetes/manifests/kube-apiserver.yaml before kubeadm
  # A newer kubelet must not start before the API server is as new.
  if [[ $(kubelet --version) == *" v$version" ]]; then
    restart_api
    run_upgrade
    return
  fi
  send_kubelet_to_endpoint
  restart_api
  before=$(cksum $manifest)
  run_upgrade &
  kubeadm=$!
  while kill -0 $kubeadm 2>/dev/null && [[ $(cksum $manifest) == "$before" ]]; do sleep 0.1; done
  # kubeadm rolls back an API server that does not work only if the kubelet reports through that one.
  systemctl stop kubelet
  [[ $(cksum $manifest) == "$before" ]] || restart_api
  systemctl start kubelet
  wait $kubeadm && return
  # A kubelet that has not yet reached its API server ends no pod, and so would not start the old one again.
  systemctl restart kubelet
  return 1
}

upgrade() {
  write_settings
  # The mark has set_up restart the kubelet.
  touch "$RESTART_KUBELET"
  # Its health check fails while evicted pods are still starting.
  if $steps_aside; then retry upgrade_aside; else retry run_upgrade; fi
  complete_trust
}

# A renewal would keep the old names. The running API server serves each new file at once.
certify_api() {
  local file
  for file in "$PKI"/apiserver.{crt,key}; do [[ ! -e $file ]] || mv "$file" "$file.old"; done
  if ! kubeadm init phase certs apiserver --config "$OWN/kubeadm.yaml"; then
    for file in "$PKI"/apiserver.{crt,key}; do mv "$file.old" "$file"; done
    return 1
  fi
  rm -f "$PKI"/apiserver.{crt,key}.old
  complete_trust
}

# Writes the certificates and the static pods anew. A patch that differs each time restarts the pods.
reconfigure() {
  local settings=(--config "$OWN/kubeadm.yaml")
  write_settings
  kubeadm config validate "${settings[@]}"
  certify_api
  kubeadm certs renew all "${settings[@]}"
  complete_trust
  [[ ! -e /etc/kubernetes/manifests/etcd.yaml ]] || kubeadm init phase etcd local "${settings[@]}"
  kubeadm init phase control-plane all "${settings[@]}"
}

# It renews nothing, since a pod that runs on would keep its old certificate while the file had a later date.
reconfigure_some() {
  local pod
  write_settings
  kubeadm config validate --config "$OWN/kubeadm.yaml"
  if $names; then certify_api; fi
  for pod in $pods; do kubeadm init phase control-plane "${pod#kube-}" --config "$OWN/kubeadm.yaml"; done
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
    sleep 0.5
  done
  return 1
}

check_served() {
  serves 6443 "$PKI/apiserver.crt" || die "The API server does not serve $PKI/apiserver.crt."
  [[ ! -e /etc/kubernetes/manifests/etcd.yaml ]] || serves 2379 "$PKI/etcd/server.crt" ||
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

# A join does not make them, and the first API server of a newer version may need more.
grant_roles() {
  write_settings
  retry kubeadm init phase bootstrap-token --skip-token-print --config "$OWN/kubeadm.yaml"
}

diagnose() {
  local status=0
  systemctl is-active --quiet kubelet || echo stopped
  ! has containerd || systemctl is-active --quiet containerd || echo stopped
  [[ ! -e $KUBELET_CERTIFICATE ]] || openssl x509 -noout -checkend 0 -in $KUBELET_CERTIFICATE >/dev/null || echo expired
  ! has curl || curl -sk --noproxy '*' --max-time 5 -o /dev/null "https://$endpoint/livez" || status=$?
  ((status == 0)) || echo isolated
}

# The programs read their client certificates only as they start.
renew_certificates() {
  trap 'rm -f $OWN/kubeadm.yaml' EXIT
  put 600 "$OWN/kubeadm.yaml" "$config" || true
  kubeadm certs renew all --config "$OWN/kubeadm.yaml"
  complete_trust
  # As it stops, the API server needs its etcd.
  restart_programs kube-{apiserver,controller-manager,scheduler}
  restart_programs etcd
}

# The kubelet swaps the link when it renews the certificate itself.
renew_kubelet() {
  put 600 "${KUBELET_CERTIFICATE%/*}/kubelet-client-kplan.pem" "$pem" || true
  ln -sf kubelet-client-kplan.pem $KUBELET_CERTIFICATE
  # A cluster that an old kubeadm has made may have the first certificate in the file itself.
  sed -i -E "s#(client-(certificate|key))-data: .*#\1: $KUBELET_CERTIFICATE#" /etc/kubernetes/kubelet.conf
}

# The kubelet signs one for itself only if there is none at this path.
certify_kubelet() {
  local stem=${KUBELET_CERTIFICATE%/*}/kubelet
  ! openssl verify -partial_chain -trusted <(echo "$signer") -verify_hostname "$name" -verify_ip "$address" "$stem.crt" || return 0
  put 600 "$stem.key" "$key" || true
  put 644 "$stem.crt" "$certificate" || true
  [[ ! -e /etc/kubernetes/kubelet.conf ]] || touch "$RESTART_KUBELET"
}

# On a control plane ca.crt must begin with the certificate of ca.key, so `reconfigure` writes the two together.
trust() {
  [[ -e $PKI/ca.key ]] || put 644 "$PKI/ca.crt" "$authorities" || true
  embed_authorities "$authorities" /etc/kubernetes/kubelet.conf
  rm -f "$RESTART_KUBELET"
  systemctl restart kubelet
}

# upgrade_packages OPTION...
upgrade_packages() {
  has apt-get || return 0
  use_proxy
  await_locks dpkg --configure -a || true
  hold_packages
  # It has nothing to give here, and its key may have expired.
  if [[ -e $APT_SOURCE ]]; then
    mv "$APT_SOURCE"{,.disabled}
    trap 'mv "$APT_SOURCE"{.disabled,}' EXIT
  fi
  apt_get update
  apt_get upgrade -y --with-new-pkgs -o Dpkg::Options::=--force-confold "$@"
  [[ -n $install_script ]] || ! has_package containerd || apt_install "$@" containerd
  hold_packages
}

fetch_updates() { upgrade_packages --download-only; }

# The node is drained, so the distribution's containerd gets its updates too.
update_system() { upgrade_packages; }

# Debian writes the file only where unattended-upgrades is installed, so the kernels are compared too.
needs_reboot() {
  local newest
  newest=$(printf '%s\n' /boot/vmlinuz-* | sort -V | tail -n 1)
  [[ ! -e /run/reboot-required && (! -e $newest || $newest == "/boot/vmlinuz-$(uname -r)") ]] || echo yes
}

restart_services() {
  systemctl reset-failed kubelet containerd || true
  ! has containerd || systemctl restart containerd
  systemctl restart kubelet
}

# A moment later, so that this script's end is still seen.
reboot_soon() { systemd-run --on-active=2 --timer-property=AccuracySec=1s systemctl reboot; }

# The host has no etcdctl, but the container of its etcd does. Its certificates may have expired, so the
# client's is a new one, and the server's goes unchecked: it is on loopback.
snapshot() {
  local pid etcdctl
  install -d -m 700 "${file%/*}"
  pid=$(pidof -s etcd) || { copy_database ''; return; }
  trap 'rm -f $OWN/etcd-client.pem' EXIT
  put 600 "$OWN/etcd-client.pem" "$pem" || true
  etcdctl=(env ETCDCTL_API=3 "/proc/$pid/root/usr/local/bin/etcdctl" --endpoints https://127.0.0.1:2379
    --insecure-skip-tls-verify --cert "$OWN/etcd-client.pem" --key "$OWN/etcd-client.pem")
  # A member that has not had a quorum since it started serves no client, and a save would wait out its timeout.
  if "${etcdctl[@]}" --command-timeout 5s endpoint status; then
    "${etcdctl[@]}" --command-timeout 10m snapshot save "$file"
  else
    copy_database "$pid"
  fi
}

# copy_database PID: a snapshot is the database and its checksum. The member is paused, so that the copy is of one moment.
copy_database() {
  local database=/var/lib/etcd/member/snap/db status=0
  [[ -e $database ]] || die 'etcd does not answer, and has no data on this host.'
  [[ -z $1 ]] || kill -STOP "$1"
  install -m 600 $database "$file.part" || status=$?
  [[ -z $1 ]] || kill -CONT "$1"
  ((status == 0))
  openssl dgst -sha256 -binary -out "$file.sum" "$file.part"
  cat "$file.sum" >>"$file.part"
  rm "$file.sum"
  mv "$file.part" "$file"
}

has_file() { [[ ! -e $file ]] || echo yes; }

read_part() { dd if="$file" bs="$size" skip="$part" count=1 status=none | base64 -w 0; }

begin_file() {
  install -d -m 700 "${file%/*}"
  install -m 600 /dev/null "$file.part"
}

append_part() { base64 -d <<<"$text" >>"$file.part"; }

end_file() { mv "$file.part" "$file"; }

copy_data() {
  install -d -m 700 "${file%/*}" "$file"
  [[ ! -e /var/lib/etcd/member ]] || cp -a /var/lib/etcd/member "$file"
}

# restore_into FOLDER: makes the data of a new etcd with one member. The revision jumps, so that no client
# trusts its cache.
restore_into() {
  local image tools tool status=0
  has ctr || die "A restore needs containerd's ctr, to get at the tools in etcd's image."
  trap 'rm -f $OWN/kubeadm.yaml "$file"' EXIT
  put 600 "$OWN/kubeadm.yaml" "$config" || true
  image=$(kubeadm config images list --config "$OWN/kubeadm.yaml" | grep '/etcd:')
  retry kubeadm config images pull --config "$OWN/kubeadm.yaml"
  rm -rf "$1"
  tools=$(mktemp -d)
  ctr -n k8s.io images mount "$image" "$tools"
  # Some images have no etcdutl, and from 3.6 on, etcdctl cannot restore.
  tool=$(PATH=$tools/usr/local/bin:$PATH command -v etcdutl) || tool=$tools/usr/local/bin/etcdctl
  ETCDCTL_API=3 "$tool" snapshot restore "$file" --data-dir "$1" --name "$name" \
    --initial-cluster "$name=$peer" --initial-advertise-peer-urls "$peer" --initial-cluster-token "$fresh" \
    --bump-revision 1000000000 --mark-compacted || status=$?
  ctr -n k8s.io images unmount --rm "$tools"
  rmdir "$tools"
  if ((status != 0)) && [[ $tool == */etcdctl ]]; then
    : >"$LOG"
    die "The image $image has no etcdutl, and its etcdctl cannot restore. Put etcdutl into /usr/local/bin on the control planes."
  fi
  ((status == 0))
}

try_snapshot() {
  restore_into "${file%/*}/trial"
  rm -r "${file%/*}/trial"
}

unpack_snapshot() {
  put 644 "$OWN/owner" "$owner" || true
  install -d -m 700 /var/lib/etcd
  restore_into /var/lib/etcd/restored
  rm -rf /var/lib/etcd/member
  mv /var/lib/etcd/restored/member /var/lib/etcd
  rm -r /var/lib/etcd/restored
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
  [[ -e $PKI/ca.crt && $(sha256sum <"$PKI/ca.crt") == "$authority "* ]] || return 0
  [[ ! -e $own || -e $OWN/owner ]] || cp "$own" "$own.before-kplan"
  put 644 "$OWN/joined" "$membership" || true
  put 644 "$OWN/owner" "$owner" || true
}
