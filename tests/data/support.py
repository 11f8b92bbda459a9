import json
import subprocess
import sys
import time
from pathlib import Path

import redis

APP = Path(__file__).with_name("app.py")
# What belongs to the cluster and its processes, not to any thread.
_OF_THE_CLUSTER = (
    *("celery", "cluster", "graphs", "processes", "process-info", "owners", "workers", "sent", "reply"),
    *("bell", "lane-clocks", "inbox", "starts", "usage"),
)


def stored(url, prefix="orchestrator", *, leave_out=_OF_THE_CLUSTER):
    """Raw keys without their prefix, each as its type and content."""
    found = {}
    with redis.from_url(url, decode_responses=True, protocol=2) as store:
        read = {
            "hash": store.hgetall,
            "string": store.get,
            "list": lambda key: store.lrange(key, 0, -1),
            "set": lambda key: sorted(store.smembers(key)),
            "zset": lambda key: dict(store.zrange(key, 0, -1, withscores=True)),
            "stream": lambda key: dict(store.xrange(key)),
        }
        for key in sorted(store.keys(f"{prefix}:*")):
            name = key.removeprefix(f"{prefix}:")
            if name.partition(":")[0] not in leave_out and (kind := store.type(key)) != "none":
                found[name] = [kind, read[kind](key)]
    return found


def until_event(run, kind):
    next(iter(run.events(types=[kind])))
    return run


def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def cli(url, *words, prefix="orchestrator", **options):
    env = {"ORCHESTRATOR_REDIS_URL": url, "ORCHESTRATOR_PREFIX": prefix, "SITE": "destination"}
    command = [sys.executable, "-m", "orchestrator", *map(str, words)]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60, **options)


def exported_threads(path):
    return {thread["id"]: thread for thread in map(json.loads, path.read_text().splitlines()[1:-1])}
