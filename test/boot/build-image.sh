#!/bin/sh
# Usage: build-image.sh SUITE DIRECTORY
# Builds a Debian root file system with that suite's cloud-init and Ignition, both as Debian ships them.
set -eu
suite=$1
image=$2
staging=$image.partial
export DEBIAN_FRONTEND=noninteractive

base=$(sh "$(dirname "$0")/../support/debian-root.sh" "$suite")
rm -rf --one-file-system "$staging"
mkdir -p "$staging"
cp --archive "$base/." "$staging"

# Installing a package must not start its services.
printf '#!/bin/sh\nexit 101\n' >"$staging/usr/sbin/policy-rc.d"
chmod +x "$staging/usr/sbin/policy-rc.d"

# Ignition is only unpacked: its package depends on an initramfs generator.
chroot "$staging" sh -euc '
  apt-get update
  apt-get install --yes --no-install-recommends cloud-init ca-certificates iproute2
  cd /tmp
  apt-get download ignition
  dpkg --extract ignition_*.deb /opt/ignition
  rm ignition_*.deb
  apt-get clean
  ln -s "$(find /opt/ignition -type f -name ignition -perm -u+x)" /usr/local/bin/ignition
'
mv "$staging" "$image"
