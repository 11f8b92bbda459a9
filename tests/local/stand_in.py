"""Takes the place of the `orchestrator` command, and misbehaves on request."""

import json
import os
import signal
import subprocess
import sys
import time

import redis


def leave(number, frame):
    redis.from_url(os.environ["ORCHESTRATOR_REDIS_URL"]).incr("goodbyes")
    sys.exit(0)


role = sys.argv[1]
if role == "broken":
    sys.exit("the app has no graphs")
signal.signal(signal.SIGTERM, signal.SIG_IGN if role == "stubborn" else leave)
subprocess.Popen(["sleep", "300"])
if role != "silent":
    seen = {name: value for name, value in os.environ.items() if name.startswith(("ORCHESTRATOR_", "STAND_IN_"))}
    print(json.dumps({"args": sys.argv[1:], "env": seen, "event": "ready"}), file=sys.stderr)
time.sleep(300)
