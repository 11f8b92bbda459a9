#!/bin/sh
# Writes a checked snapshot of the running Redis to standard output. Arguments go to redis-cli.
set -eu
snapshot=$(mktemp ./backup-XXXXXX)
trap 'rm -f "$snapshot"' EXIT
redis-cli "$@" --rdb "$snapshot" >&2
redis-check-rdb "$snapshot" >&2
cat "$snapshot"
