"""A private Redis server, configured to lose nothing."""

import hashlib
import os
import re
import socket
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from orchestrator.errors import SetupError
from orchestrator.local.folders import claim
from orchestrator.local.process import Process
from orchestrator.local.redis_binary import find_redis

# Logged once the stored data is loaded. A PING could be answered by somebody else's server on the same port.
_READY = re.compile(rb"ready to accept connections", re.IGNORECASE)
_LOAD_TIMEOUT = 600

# Short enough for macOS, whose limit is 104 bytes, and with nothing that a URL would have to quote.
_PLAIN_SOCKET_PATH = re.compile(r"[\w./-]{1,100}", re.ASCII)


class RedisServer:
    """Keeps its data in `data_dir`. It can be started again after `stop()` or `kill()`, at the same `url`.

    It listens on a unix socket that only its owner can use. Given a `port` (0 picks a free one), it listens on
    loopback instead, where every user of the machine can reach it. `options` are further command-line words,
    such as `["--maxmemory", "10mb"]`, and override the defaults.
    """

    def __init__(
        self, data_dir: str | os.PathLike[str], *, port: int | None = None, options: Sequence[str] = ()
    ) -> None:
        self.data_dir = Path(data_dir).resolve()
        self.port = free_port() if port == 0 else port
        self.options = tuple(options)
        self._socket = _socket_path(self.data_dir)
        self._process: Process | None = None

    @property
    def url(self) -> str:
        return f"unix://{self._socket}" if self.port is None else f"redis://127.0.0.1:{self.port}/0"

    @property
    def process(self) -> Process:
        if self._process is None:
            raise SetupError("This Redis server has not been started. Call start() first.")
        return self._process

    @property
    def pid(self) -> int:
        return self.process.pid

    def start(self, *, restart: bool = False) -> Self:
        """Returns once it serves its data. With `restart`, it comes back by itself after a crash."""
        if self._process and self._process.alive:
            return self
        self.stop()
        command = [find_redis(), *self._configuration(), *self.options]
        lock = claim(self.data_dir / "redis.lock", f"Another Redis server is using {self.data_dir}. Stop it first.")
        try:
            self._prepare_folders()
            self._process = Process(command, self.data_dir / "redis.log", restart=restart, ready=_READY, lock=lock)
            self._process.wait_ready(_LOAD_TIMEOUT)
        except BaseException:
            self.stop()
            lock.close()
            raise
        return self

    def stop(self) -> None:
        if self._process is None:
            return
        self._process.stop()
        if self._socket.parent != self.data_dir:
            with suppress(OSError):
                self._socket.parent.rmdir()

    def kill(self) -> None:
        """Crash it with SIGKILL."""
        self.process.kill()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _configuration(self) -> list[str]:
        settings: dict[str, object] = {
            "dir": self.data_dir,
            "appendonly": "yes",
            "appendfsync": "always",
            "save": "",
            "maxmemory-policy": "noeviction",
            # Half of the machine, since rewriting the log forks the server.
            "maxmemory": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2,
        }
        if self.port is None:
            settings |= {"port": 0, "unixsocket": self._socket, "unixsocketperm": 600}
        else:
            settings |= {"port": self.port, "bind": "127.0.0.1"}
        return [word for name, value in settings.items() for word in (f"--{name}", str(value))]

    def _prepare_folders(self) -> None:
        # Redis would create this readable by everyone, and it holds every run's state.
        (self.data_dir / "appendonlydir").mkdir(mode=0o700, exist_ok=True)
        folder = self._socket.parent
        if self.port is None and folder != self.data_dir:
            folder.mkdir(mode=0o700, exist_ok=True)
            found = folder.lstat()
            if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
                raise SetupError(f"{folder} is needed for Redis's socket, but is not private to you. Remove it.")


def free_port() -> int:
    """A loopback port that nothing listens on now."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]
    return port


def _socket_path(data_dir: Path) -> Path:
    beside_the_data = data_dir / "redis.sock"
    if _PLAIN_SOCKET_PATH.fullmatch(str(beside_the_data)):
        return beside_the_data
    # Not TMPDIR, which can itself be too long.
    return Path(f"/tmp/orchestrator-{os.geteuid()}-{hashlib.sha256(bytes(data_dir)).hexdigest()[:16]}/redis.sock")
