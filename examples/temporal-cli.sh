#!/bin/sh
# Creates and deletes the machine of request.json with Temporal's own command line, as any language's client could.
# Temporal records a workflow's input, so the request's bootstrap data is sealed first, with MILLWRIGHT_SEAL_KEYS.
set -eu

queue=${MILLWRIGHT_TASK_QUEUE:-millwright}
sealed=$(millwright seal -f "$(dirname "$0")/request.json")

temporal workflow execute --task-queue "$queue" --type createMachine --output json \
  --input "$sealed"

temporal workflow execute --task-queue "$queue" --type deleteMachine --output json \
  --input '{"cluster": {"name": "example", "region": "us-east-1"}, "name": "example-node"}'
