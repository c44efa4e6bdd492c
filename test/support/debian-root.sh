#!/bin/sh
# Usage: debian-root.sh SUITE
# Builds a minimal Debian root file system in the cache, once, and prints its folder. Copy it before you change it.
set -eu
root=${MILLWRIGHT_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/millwright}/debian/$1

if [ ! -d "$root" ]; then
  rm -rf --one-file-system "$root.partial"
  mkdir -p "$root.partial"
  # Its mounts stay in a namespace of their own, so an interrupted build leaves none behind.
  unshare --mount debootstrap --variant=minbase "$1" "$root.partial" >&2
  rm "$root.partial"/var/cache/apt/archives/*.deb
  mv "$root.partial" "$root"
fi
echo "$root"
