#!/bin/bash
# Stands in for an image's operating system. It is process 1 of its own user, network, mount and process namespaces,
# and runs user-data.sh from its folder.
set -eu
programs=$1 version=$2 name=$3 address=$4 gateway=$5
export PATH=$PWD/bin:$programs/$version/bin:$programs/debian/usr/bin:$programs/debian/usr/sbin:/usr/sbin:/usr/bin HOME=/run/home

set_up_network() {
  hostname "$name"
  ip link set lo up
  ip link set eth0 up
  ip address add "$address/16" dev eth0
  ip route add default via "$gateway"
}

set_up_files() {
  mkdir -p bin etc/cni/net.d etc/ssl/certs log
  cp -L /etc/{passwd,group,os-release,ld.so.cache} etc/
  printf '127.0.0.1 localhost\n%s %s\n' "$address" "$name" >etc/hosts
  echo 'nameserver 127.0.0.1' >etc/resolv.conf
  tr -d - </proc/sys/kernel/random/uuid >etc/machine-id
  mount --bind etc /etc
  mount --bind log /var/log
  for folder in /run /opt /var/lib /usr/local /usr/libexec; do mount -t tmpfs tmpfs $folder; done
  mkdir /usr/local/bin
  cp "$programs/$version/bin/kubeadm" /usr/local/bin/
  mount --make-rshared /

  echo '{"cniVersion":"1.0.0","name":"pods","plugins":[{"type":"bridge","bridge":"cni0","ipam":{"type":"host-local","subnet":"10.244.0.0/24"}}]}' \
    >/etc/cni/net.d/pods.conflist
  # The preflight checks are for a real host, and the add-ons need a network between pods.
  cat >bin/kubeadm <<'END'
#!/bin/sh
case "$1 $2" in 'init phase' | config*) skipped= ;; init*) skipped=preflight,addon ;; *) skipped=preflight ;; esac
# It must not take the stand-in for systemctl for the real one.
PATH=${PATH#*:} exec /usr/local/bin/kubeadm "$@" ${skipped:+--skip-phases=$skipped}
END
  # A container of ctr's needs what the kubelet's get from containerd.toml.
  cat >bin/ctr <<END
#!/bin/sh
[ "\$3" = run ] || exec $programs/debian/usr/bin/ctr "\$@"
shift 3
for folder in $programs /lib /lib64; do set -- --mount type=bind,src=\$folder,dst=\$folder,options=rbind "\$@"; done
exec $programs/debian/usr/bin/ctr -n k8s.io run --snapshotter native --cgroup '' --cpu-shares 0 "\$@"
END
  printf '#!/bin/sh\nkill $(cat /run/$2.pid)\n' >bin/systemctl
  chmod +x bin/*
  # S3's address is on the loopback of the tests, and the gateway passes that port on.
  mkdir -p "$HOME"
  echo "connect-to = \"127.0.0.1::$gateway:\"" >"$HOME/.curlrc"
}

start_containerd() {
  cat >/etc/containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "registry.k8s.io/pause:3.10"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni.bin_dir = "$programs/cni/lib/cni"
containerd.snapshotter = "native"
containerd.runtimes.runc = { runtime_type = "io.containerd.runc.v2", base_runtime_spec = "$programs/container.json" }
END
  containerd --config /etc/containerd.toml >containerd.log 2>&1 &
  until ctr -n k8s.io images import --snapshotter native "$programs/images.tar" >/dev/null 2>&1; do sleep 0.3; done
}

# As systemd would: once kubeadm has configured the kubelet, and again whenever it ends.
keep_kubelet_running() {
  while sleep 1; do
    [ -f /var/lib/kubelet/config.yaml ] && source /var/lib/kubelet/kubeadm-flags.env || continue
    kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf \
      --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS \
      --feature-gates=KubeletInUserNamespace=true --cgroup-driver=cgroupfs --cgroups-per-qos=false --enforce-node-allocatable= \
      --fail-swap-on=false --make-iptables-util-chains=false --eviction-hard= --image-gc-high-threshold=100 &
    echo $! >/run/kubelet.pid
    wait $! || true
  done
}

set_up_network
set_up_files
start_containerd
keep_kubelet_running >kubelet.log 2>&1 &
bash user-data.sh >boot.log 2>&1 || true
wait
