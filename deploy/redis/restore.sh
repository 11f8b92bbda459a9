#!/bin/sh
# Reads a snapshot from standard input and leaves it for start.sh, which keeps the data that it replaces.
# With appendonly on, Redis ignores a dump.rdb and starts empty, so the snapshot becomes the base of a new log.
set -eu
folder=$(mktemp -d ./restoring-XXXXXX)
trap 'rm -rf "$folder"' EXIT
base=appendonly.aof.1.base.rdb
cat >"$folder/$base"
if ! redis-check-rdb "$folder/$base" >&2; then
    echo "That is not a complete backup. Nothing has changed." >&2
    exit 1
fi
echo "file $base seq 1 type b" >"$folder/appendonly.aof.manifest"
sync
rm -rf restored
mv "$folder" restored
echo "Restart Redis now. The backup then replaces its data." >&2
