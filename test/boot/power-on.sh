#!/bin/sh
# Usage: power-on.sh IMAGE MACHINE SCRIPT [NAME=VALUE...]
# Runs SCRIPT in an overlay of IMAGE. What it writes lands in MACHINE/disk, and is there the next time.
set -eu
sh "$(dirname "$0")/require-loopback.sh"

# Its mounts, host name and processes must all end with it.
if [ $$ -ne 1 ]; then
  exec unshare --mount --uts --ipc --pid --fork --kill-child sh "$0" "$@"
fi

image=$1
machine=$2
script=$3
shift 3
root=$machine/root

mkdir -p "$machine/disk" "$machine/work" "$root"
mount -t overlay overlay -o "lowerdir=$image,upperdir=$machine/disk,workdir=$machine/work" "$root"
mount -t proc -o ro proc "$root/proc"
mount -t tmpfs tmpfs "$root/run"

# /sys stays a plain folder, so that the guest sees none of the host's hardware. Its console is a file.
mkdir -p "$root/sys/class/net"
touch "$machine/console"
mount --bind "$machine/console" "$root/dev/console"

# Both programs take settings from the kernel's command line, which is the host's.
: >"$machine/cmdline"
mount --bind "$machine/cmdline" "$root/proc/cmdline"

exec env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin LANG=C.UTF-8 "$@" chroot "$root" sh -c "$script"
