import type { KubeadmSpec } from './canonical.js';

// How a first master starts from a snapshot. The script is POSIX sh, and holds nothing that jinja would read as a tag.

export const RESTORE_PATH = '/etc/kubeadm-restore.sh';

export interface SnapshotSource {
  url: string;
  sha256: string;
  /** Added to etcd's revision, so that every client's watch is too old and lists again. */
  revisionBump: number;
}

/** These would put kubeadm's defaults in place of what the snapshot has. */
const RESTORED_PHASES = ['addon', 'upload-config/kubelet'];

/** Restores etcd's data with the programs of the image that is to run it, and then runs `init`. */
export function restoreScriptOf(spec: KubeadmSpec, snapshot: SnapshotSource, config: string, init: string): string {
  const skipped = [...new Set([...(spec.initConfiguration?.skipPhases ?? []), ...RESTORED_PHASES])];
  return `set -eu
rm ${RESTORE_PATH}
began=$(date -u +%Y-%m-%dT%H:%M:%SZ)

# Only kubeadm knows the member's name, address and image.
manifest=/etc/kubernetes/manifests/etcd.yaml
kubeadm init phase etcd local --config ${config}
flag() { sed -n "s/^ *- --$1=//p" $manifest | tail -n 1; }
name=$(flag name) peer=$(flag initial-advertise-peer-urls) data=$(flag data-dir)
image=$(sed -n 's/^ *image: //p' $manifest | head -n 1)
rm $manifest

work=$data/restoring
mkdir -p "$data"
mkdir -m 700 "$work"
for pause in 1 2 4 8 16 0; do
  curl --fail --silent --show-error --speed-time 60 --output "$work/snapshot.db" --config - <<'END' && break
url = "${snapshot.url}"
END
  sleep $pause
done
echo "${snapshot.sha256}  $work/snapshot.db" | sha256sum --check

restore() {
  "$@" snapshot restore "$work/snapshot.db" --data-dir "$work/data" --name "$name" \\
    --initial-cluster "$name=$peer" --initial-advertise-peer-urls "$peer" \\
    --bump-revision ${snapshot.revisionBump} --mark-compacted
}
in_image() { ctr -n k8s.io run --rm --mount "type=bind,src=$work,dst=$work,options=rbind:rw" "$image" "restore-$1" "$@"; }
if command -v ctr >/dev/null; then
  ctr -n k8s.io images list --quiet | grep -qxF "$image" || kubeadm config images pull --config ${config}
  # Kubernetes' images of etcd 3.5 may lack etcdutl, and 3.6's etcdctl cannot restore.
  restore in_image etcdutl || restore in_image etcdctl
else
  restore etcdutl
fi
mv "$work/data/member" "$data"
rm -r "$work"

${init} --skip-phases=${skipped.join()} --ignore-preflight-errors="DirAvailable-$(echo "$data" | tr / -)"

# A Node in the snapshot may have had this host's name. Its provider id cannot change, and a kubelet registers only once.
node() { kubectl --kubeconfig /etc/kubernetes/admin.conf "$@" node "$name"; }
if [ "$(node get --output 'jsonpath={.metadata.creationTimestamp}' || echo "$began")" \\< "$began" ]; then
  node delete
  systemctl restart kubelet
  kubeadm init phase mark-control-plane --config ${config}
fi
`;
}
