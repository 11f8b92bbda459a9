"""`make chaos`: a long run under every kind of fault. Exits with 1 if a promise was broken."""

import argparse
import os
import random
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import uvloop

from tests.chaos.trial import Trial

parser = argparse.ArgumentParser("python -m tests.chaos", description=__doc__)
parser.add_argument("--seed", type=int, default=random.randrange(10**6))
parser.add_argument("--duration", type=float, default=240, help="seconds of faults (default: %(default)s)")
parser.add_argument("--runs", type=int, default=10_000, help="default: %(default)s")
options = parser.parse_args()
if options.duration < 10 or options.runs < 1:
    parser.error("it takes 10 seconds or more to deal every fault once, and at least one run")

for number in (signal.SIGINT, signal.SIGTERM):  # every child dies with this process, so there is nothing to unwind
    signal.signal(number, lambda number, _: os._exit(128 + number))

folder = Path(tempfile.mkdtemp(prefix="chaos-"))
print(f"Seed {options.seed}. Logs and data are in {folder}, and stay there if a promise is broken.", flush=True)
trial = uvloop.run(Trial(options.seed, options.duration, options.runs).run(folder))
print(trial.report())
if trial.findings.broken:
    sys.exit(1)
shutil.rmtree(folder)
if missed := [kind for kind, count in trial.faults.items() if not count]:
    sys.exit(f"But these faults never hit anything, so they prove nothing: {', '.join(missed)}. Try a longer run.")
