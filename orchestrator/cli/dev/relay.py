"""Prints a child's JSON log as readable lines, marked with its name."""

import json
import time

import click

from orchestrator.cli.text import brief, safe
from orchestrator.local import Process

_COLOURS = {"warning": "yellow", "error": "red", "critical": "red"}
_HIDDEN = ("event", "level", "timestamp", "role", "exception")


def print_line(source: str, text: str, colour: str | None = None) -> None:
    margin = click.style(f"{time.strftime('%H:%M:%S')} {source:<11}", dim=True)
    for line in safe(text).split("\n"):
        click.echo(f"{margin} {click.style(line, fg=colour) if colour else line}")


class Relay:
    def __init__(self, name: str, process: Process) -> None:
        self.name, self.process = name, process
        self.ready = self.restarted = False
        self._log, self._partial, self._pid = process.log_path.open("rb"), b"", process.pid

    def pump(self) -> None:
        *lines, self._partial = (self._partial + self._log.read()).split(b"\n")
        for line in lines:
            self._print(line.decode(errors="replace"))
        if self._pid != self.process.pid:
            self._pid, self.restarted = self.process.pid, True
            print_line("dev", f"The {self.name} process ended, and was started again.", "yellow")

    def discard(self) -> None:
        self._log.close()
        self.process.log_path.unlink(missing_ok=True)

    def _print(self, line: str) -> None:
        try:
            fields = json.loads(line)
            event, level = fields["event"], fields["level"]
        except (ValueError, TypeError, KeyError):  # what a node printed
            print_line(self.name, line)
            return
        if event == "ready":
            self.ready = True
            return
        details = "".join(f"  {name}={brief(value, 300)}" for name, value in fields.items() if name not in _HIDDEN)
        trace = f"\n{fields['exception']}" if "exception" in fields else ""
        print_line(self.name, f"{event}{details}{trace}", _COLOURS.get(str(level)))
