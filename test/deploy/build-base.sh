#!/bin/sh
# Builds, once, a root file system that stands in for the Dockerfile's base image, and prints its folder.
# Like that image, it is a minimal Debian with Node, and with no Python and no certificate authorities.
set -eu
tag=$(sed -n 's/^FROM node:\([^ ]*\).*/\1/p' "$(dirname "$0")/../../Dockerfile")
major=${tag%%.*}
suite=$(echo "$tag" | cut -d- -f2)
cache=${MILLWRIGHT_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/millwright}
root=$cache/base-images/node$major-$suite-$(sha256sum <"$0" | cut -c-8)

if [ ! -d "$root" ]; then
  rm -rf --one-file-system "$root.partial"
  mkdir -p "$root.partial"
  # Its mounts stay in a namespace of their own, so an interrupted build leaves none behind.
  unshare --mount debootstrap --variant=minbase "$suite" "$root.partial"
  micromamba create --yes --quiet --always-copy --override-channels --channel conda-forge \
    --prefix "$root.partial/opt/node" --relocate-prefix /opt/node "nodejs=$major"
  (
    cd "$root.partial"
    ln -s /opt/node/bin/node /opt/node/bin/npm usr/local/bin/
    rm -rf opt/node/include opt/node/lib/*.a usr/share/doc usr/share/locale usr/share/man var/cache/apt/* var/lib/apt/lists/*
  )
  mv "$root.partial" "$root"
fi >&2
echo "$root"
