#!/bin/sh
# Creates and deletes the machine of request.json with Temporal's own command line, as any language's client could.
# Nothing seals bootstrap.text on this path, so Temporal records it and the result carries a warning.
set -eu

queue=${MILLWRIGHT_TASK_QUEUE:-millwright}

temporal workflow execute --task-queue "$queue" --type createMachine --output json \
  --input-file "$(dirname "$0")/request.json"

temporal workflow execute --task-queue "$queue" --type deleteMachine --output json \
  --input '{"cluster": {"name": "example", "region": "us-east-1"}, "name": "example-node"}'
