import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import psutil

APP = Path(__file__).with_name("app.py")
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
HOSTILE = "[bold red]x[/] [/oops] \x1b]0;title\x07\x1b[2J\x9b31m\r世界"


def eventually(look, timeout=60):
    deadline = time.monotonic() + timeout
    while not (found := look()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.05)
    return found


def clean_environment():
    return {name: value for name, value in os.environ.items() if not name.startswith(("ORCHESTRATOR_", "OPENAI_"))}


def survivors(processes):
    def lives(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if lives(process)]


class Started:
    """A command that is running, with its output in files."""

    def __init__(self, command, stem, stdin, **options):
        self._paths = stem.with_suffix(".out"), stem.with_suffix(".err")
        with self._paths[0].open("wb") as out, self._paths[1].open("wb") as err:
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=out, stderr=err, **options)
        with self.process.stdin:
            self.process.stdin.write(stdin)

    out = property(lambda self: self._paths[0].read_bytes().decode(errors="replace"))
    err = property(lambda self: self._paths[1].read_bytes().decode(errors="replace"))
    json = property(lambda self: json.loads(self.out))

    def says(self, pattern, times=1):
        def look():
            ended = self.process.poll() is not None
            found = re.findall(pattern, self.out + self.err)
            assert len(found) >= times or not ended, self.out + self.err
            return found[times - 1 :]

        return eventually(look)[0]

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def exits(self, status=0):
        assert self.process.wait(100) == status, self.out + self.err
        return self


class Cli:
    def __init__(self, folder, **env):
        self.folder, self.env, self._started = folder, clean_environment() | env, []
        self._outputs = folder / ".outputs"
        self._outputs.mkdir(exist_ok=True)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for started in self._started:
            started.process.kill()
            started.process.wait()

    def start(self, *args, stdin=b"", **env):
        words = [json.dumps(word, default=str) if isinstance(word, dict) else str(word) for word in args]
        command, stem = (
            [sys.executable, "-m", "orchestrator", *words],
            self._outputs / f"{id(self)}-{len(self._started)}",
        )
        self._started.append(Started(command, stem, stdin, cwd=self.folder, env=self.env | env))
        return self._started[-1]

    def __call__(self, *args, status=0, **options):
        return self.start(*args, **options).exits(status)

    def refuses(self, *args, **options):
        """Returns the one line that it printed."""
        refused = self(*args, status=1, **options)
        [line] = refused.err.splitlines()
        assert not refused.out
        return line
