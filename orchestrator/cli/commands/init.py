import shlex
from importlib.resources import files
from pathlib import Path

import click

from orchestrator.cli.text import say
from orchestrator.errors import SetupError

_FILES = ("app.py", "test_app.py")
_NEXT = """\
  orchestrator dev app.py                            # and then, in another terminal:
  orchestrator run review '{"text": "Ship it"}'
  pytest                                             # after: pip install pytest"""


@click.command("init")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=".")
def command(folder: Path) -> None:
    """Write a small working app and its test into FOLDER. It overwrites nothing."""
    if taken := [str(folder / name) for name in _FILES if (folder / name).exists()]:
        raise SetupError(f"{' and '.join(taken)} would be overwritten. Name a new folder: orchestrator init FOLDER")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in _FILES:
            (folder / name).write_bytes((files("orchestrator.cli") / "template" / f"{name}.in").read_bytes())
        if not (folder / ".gitignore").exists():
            (folder / ".gitignore").write_text(".env\n__pycache__/\n")
    except OSError as error:
        raise SetupError(f"Cannot write to {folder}: {error.strerror}.") from None
    say(f"Wrote {' and '.join(str(folder / name) for name in _FILES)}. Next:\n")
    say(_NEXT if folder == Path() else f"  cd {shlex.quote(str(folder))}\n{_NEXT}")
