"""Writes the stored sample of the current format: raw Redis keys, as a cluster that crashed leaves them.

Run `make format-sample` only until that format is released. After that, the sample is what later releases must open.
"""

import json
import tempfile
from pathlib import Path

import redis

from orchestrator.engine.records import FORMAT
from orchestrator.testing import Cluster
from tests.data.support import APP, stored, until_event


def sample_path(version):
    return Path(__file__).with_name(f"format-{version}.json")


def load_sample(version, url, prefix):
    with redis.from_url(url) as store:
        write = {
            "hash": lambda key, fields: store.hset(key, mapping=fields),
            "string": store.set,
            "list": lambda key, items: store.rpush(key, *items),
            "set": lambda key, members: store.sadd(key, *members),
            "zset": store.zadd,
            "stream": lambda key, entries: [store.xadd(key, fields, id) for id, fields in entries.items()],
        }
        for name, (kind, content) in json.loads(sample_path(version).read_text()).items():
            write[kind](f"{prefix}:{name}", content)


def main():
    with tempfile.TemporaryDirectory() as folder, Cluster(APP, folder, env={"SITE": "origin"}) as cluster:

        def submit(graph, thread_id, **options):
            return cluster.client.submit(graph, {"text": "Zoë"}, thread_id=thread_id, **options)

        submit("plain", "finished", user_id="ada", idempotency_key="first").wait(60)
        submit("failing", "failed").wait(60)
        submit("asking", "interrupted").wait(60)
        until_event(submit("working", "running"), "custom")
        until_event(submit("nested", "in a subgraph"), "custom")
        until_event(submit("backing_off", "backing off"), "task_failed")
        cluster.coordinators[0].kill()
        cluster.workers[0].kill()
        submit("plain", "queued")
        keys = stored(cluster.url, leave_out=["reply"])
    for process, info in keys["process-info"][1].items():
        keys["process-info"][1][process] = json.dumps(json.loads(info) | {"host": "origin"}, separators=(",", ":"))
    lines = (
        f"{json.dumps(name)}: {json.dumps(value, ensure_ascii=False)}"
        for name, value in keys.items()
        if not name.startswith("celery:_kombu")  # each worker declares these anew
    )
    text = ",\n".join(lines).replace(f"{Path(__file__).resolve().parents[2]}/", "")  # tracebacks name this checkout
    sample_path(FORMAT).write_text(f"{{\n{text}\n}}\n")
    print(f"Wrote {sample_path(FORMAT)}")


if __name__ == "__main__":
    main()
