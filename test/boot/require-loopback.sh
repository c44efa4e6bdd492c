#!/bin/sh
# cloud-init and Ignition look for a metadata service on their own, and must never find a real one.
set -eu
links=$(ip -oneline link show up)
if [ "$(echo "$links" | cut -d: -f2 | tr -d ' ')" != lo ]; then
  echo 'Refusing to run: this is not a network namespace with only loopback. Use `npm run test:boot`.' >&2
  exit 97
fi
