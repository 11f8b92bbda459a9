import sys
import time
from pathlib import Path

import psutil

from orchestrator.local import LocalCluster


class StandInCluster(LocalCluster):
    command = (sys.executable, str(Path(__file__).with_name("stand_in.py")))


def eventually(condition, timeout=20):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
