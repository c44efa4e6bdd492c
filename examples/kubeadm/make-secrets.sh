#!/bin/sh
# Makes a new cluster's secrets, in secrets/ beside this script:
#   bootstrap.yaml   the templates in bootstrap/, filled in, as the Secrets that `millwright -f` reads
#   admin.conf       a kubeconfig, which lasts a year
# With --certificate-files every master's data holds the cluster's authorities, and none needs a certificateKey.
set -eu
endpoint=${1:?"Usage: make-secrets.sh HOST:PORT [--certificate-files], where HOST:PORT is the API's load balancer"}
form=${2-}
case $form in '' | --certificate-files) ;; *) echo "make-secrets.sh: $form is not an option" >&2 && exit 2 ;; esac

cd "$(dirname "$0")"
if [ -e secrets ]; then
  echo 'make-secrets.sh: secrets/ exists. New secrets would not fit a cluster that was made with those.' >&2
  exit 1
fi
umask 077
pki=$(mktemp -d)
trap 'rm -rf "$pki"' EXIT
mkdir "$pki/etcd"

new_key() { openssl genpkey -quiet -algorithm RSA -pkeyopt rsa_keygen_bits:2048 -out "$pki/$1.key"; }
encoded() { openssl base64 -A -in "$pki/$1"; }

for authority in ca front-proxy-ca etcd/ca; do
  new_key $authority
  openssl req -x509 -days 3650 -subj "/CN=$(echo $authority | tr / -)" -addext keyUsage=critical,digitalSignature,keyCertSign \
    -key "$pki/$authority.key" -out "$pki/$authority.crt"
done
new_key sa
openssl pkey -in "$pki/sa.key" -pubout -out "$pki/sa.pub"
new_key admin
openssl req -x509 -days 365 -subj /O=kubeadm:cluster-admins/CN=admin -CA "$pki/ca.crt" -CAkey "$pki/ca.key" \
  -addext basicConstraints=critical,CA:FALSE -addext extendedKeyUsage=clientAuth -key "$pki/admin.key" -out "$pki/admin.crt"

token=$(openssl rand -hex 3).$(openssl rand -hex 8)
certificate_key=$(openssl rand -hex 32)
ca_hash=$(openssl pkey -in "$pki/ca.key" -pubout -outform DER | openssl dgst -sha256 -r | cut -d' ' -f1)
version=$(sed -n 's/^  version: //p' cluster.yaml)

# In a file, the secrets show in no list of processes.
cat >"$pki/values.sed" <<END
s|@ENDPOINT@|$endpoint|
s|@VERSION@|$version|
s|@CA_HASH@|$ca_hash|
s|@TOKEN@|$token|
s|@CERTIFICATE_KEY@|$certificate_key|
END

# Prints a template, filled in. Its write_files come last, so that more can follow.
filled() {
  sed -f "$pki/values.sed" "bootstrap/$1"
}

authorities() {
  for file in ca.crt ca.key front-proxy-ca.crt front-proxy-ca.key etcd/ca.crt etcd/ca.key sa.key sa.pub; do
    printf "  - path: /etc/kubernetes/pki/%s\n    permissions: '0600'\n    encoding: b64\n    content: %s\n" $file "$(encoded $file)"
  done
}

join_control_plane() {
  if [ -z "$form" ]; then
    filled join-control-plane.txt
  else
    filled join-control-plane.txt | sed 's/{ certificateKey: .* }/{}/'
    authorities
  fi
}

# Wraps standard input in a Secret of this name.
secret() {
  printf -- '---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: %s\nstringData:\n  format: cloud-config\n  value: |\n' "$1"
  sed 's/^/    /'
}

mkdir secrets
echo '*' >secrets/.gitignore
{
  { filled init.txt && authorities; } | secret example-control-plane-0
  join_control_plane | secret example-control-plane
  filled join-node.txt | secret example-join
} >secrets/bootstrap.yaml

cat >secrets/admin.conf <<END
apiVersion: v1
kind: Config
current-context: example
contexts:
  - name: example
    context: { cluster: example, user: admin }
clusters:
  - name: example
    cluster: { server: 'https://$endpoint', certificate-authority-data: $(encoded ca.crt) }
users:
  - name: admin
    user: { client-certificate-data: $(encoded admin.crt), client-key-data: $(encoded admin.key) }
END
echo "Wrote $PWD/secrets. Keep it safe: it holds the cluster's keys."
