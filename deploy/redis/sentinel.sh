#!/bin/sh
# Runs a Sentinel in the current folder. It records failovers in its configuration, so that is written only once.
set -eu
umask 077
[ -f sentinel.conf ] || cat >sentinel.conf <<END
bind $HOST_IP
port $SENTINEL_PORT
requirepass $REDISCLI_AUTH
sentinel announce-ip $HOST_IP
sentinel monitor orchestrator $FIRST_PRIMARY 2
sentinel auth-pass orchestrator $REDISCLI_AUTH
sentinel down-after-milliseconds orchestrator 5000
sentinel failover-timeout orchestrator 30000
END
exec redis-server ./sentinel.conf --sentinel
