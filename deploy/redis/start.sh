#!/bin/sh
# Runs Redis in the current folder, set up to lose nothing. Arguments are further options.
set -eu
case "${REDISCLI_AUTH:-}" in "" | *[!A-Za-z0-9._~-]*)
    echo "Redis needs a password. It goes into a URL, so use only letters, digits and . _ ~ -" >&2
    exit 1
esac
umask 077

if [ -d restored ]; then
    [ ! -d appendonlydir ] || mv appendonlydir "$(mktemp -d replaced-XXXXXX)"
    mv restored appendonlydir
fi

# Only the first start takes its role from here. After a failover, Sentinel has Redis rewrite this file.
[ -f redis.conf ] || echo "${REPLICA_OF:+replicaof $REPLICA_OF}" >redis.conf

exec redis-server ./redis.conf --requirepass "$REDISCLI_AUTH" --masterauth "$REDISCLI_AUTH" --save "" \
    --appendonly yes --appendfsync always --maxmemory-policy noeviction --maxmemory "${REDIS_MAXMEMORY:-2gb}" "$@"
