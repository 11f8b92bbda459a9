"""Finds a Redis server program, or installs conda-forge's. Run as a module, this file is the installer."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from orchestrator.errors import SetupError
from orchestrator.local.folders import claim
from orchestrator.local.process import Process

_OLDEST_MAJOR = 7
_INSTALL_TIMEOUT = 600


def find_redis() -> str:
    """The path of a Redis or Valkey server that is recent enough."""
    for name in ("redis-server", "valkey-server"):
        if (path := shutil.which(name)) and _is_usable(path):
            return path
    return _cached_redis()


def _is_usable(path: str) -> bool:
    try:
        banner = subprocess.run([path, "--version"], capture_output=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return False
    version = re.search(rb"\bv=(\d+)\.", banner)
    return version is not None and int(version[1]) >= _OLDEST_MAJOR


def _cached_redis() -> str:
    from platformdirs import user_cache_path

    cache = user_cache_path("stategraph-orchestrator") / "redis"
    program, complete = str(cache / "env" / "bin" / "redis-server"), cache / "complete"
    try:
        with claim(cache / "install.lock"):
            if not (complete.exists() and _is_usable(program)):
                complete.unlink(missing_ok=True)
                _install(cache)
                if not _is_usable(program):
                    raise SetupError(f"{program} does not run on this system.")
                complete.touch()
    except SetupError as error:
        command = "brew install redis" if sys.platform == "darwin" else "sudo apt install redis-server"
        raise SetupError(
            f"Redis {_OLDEST_MAJOR} or later is not on PATH and could not be installed. Run `{command}`. {error}"
        ) from None
    return program


def _install(cache: Path) -> None:
    print(f"Redis {_OLDEST_MAJOR} or later is not on PATH. Installing conda-forge's into {cache}", file=sys.stderr)
    shutil.rmtree(cache / "env", ignore_errors=True)  # what an interrupted install left
    # In a child, so that the large library is not kept in memory and the caller may be inside an event loop.
    installer = Process([sys.executable, "-P", "-m", __name__, str(cache)], cache / "install.log")
    try:
        if installer.wait(_INSTALL_TIMEOUT) != 0:
            raise SetupError(f"The installer failed; see {installer.log_path}.")
    except TimeoutError:
        raise SetupError(f"The download took more than {_INSTALL_TIMEOUT} s.") from None
    finally:
        installer.kill()


async def _download(cache: Path) -> None:
    from rattler import Gateway, VirtualPackage, install, solve

    records = await solve(
        ["conda-forge"],
        [f"redis-server>={_OLDEST_MAJOR}"],
        gateway=Gateway(cache_dir=cache / "index"),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, cache / "env", cache_dir=cache / "packages", show_progress=False)


if __name__ == "__main__":
    import asyncio
    import os

    asyncio.run(_download(Path(sys.argv[1])))
    os._exit(0)  # the library's own threads may still be running, and must not meet a finalising interpreter
