"""A throwaway Postgres with its default durability (`synchronous_commit` on)."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.local.redis_server import free_port


def find_programs() -> Path | None:
    """The folder with `initdb`, which Debian keeps off PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(found).resolve().parent if found else None


@contextmanager
def postgres(root: Path) -> Iterator[tuple[str, int]]:
    """Yields the server's URL and pid."""
    programs, data, port, password = find_programs(), root / "postgres", free_port(), os.urandom(16).hex()
    secret = root / "password"
    data.mkdir()
    secret.touch(0o600)
    secret.write_text(password)
    user = "nobody" if os.geteuid() == 0 else None  # Postgres refuses to run as root
    if user:
        root.chmod(0o711)
        for path in (data, secret):
            shutil.chown(path, user)
    initdb = [programs / "initdb", "-D", data, "-U", "bench", "-A", "password", "--pwfile", secret, "-E", "UTF8"]
    subprocess.run(initdb, user=user, cwd=root, check=True, stdout=subprocess.DEVNULL)
    settings = {"listen_addresses": "127.0.0.1", "port": port, "unix_socket_directories": "", "max_connections": 200}
    command = [programs / "postgres", "-D", data, *(f"--{name}={value}" for name, value in settings.items())]
    url = f"postgresql://bench:{password}@127.0.0.1:{port}/postgres"
    with subprocess.Popen(command, user=user, cwd=root) as server:
        try:
            while subprocess.run([programs / "pg_isready", "-q", "-d", url]).returncode:
                if server.poll() is not None:
                    raise RuntimeError("Postgres did not start")
                time.sleep(0.05)
            yield url, server.pid
        finally:
            server.send_signal(signal.SIGQUIT)  # quick, and unlike SIGKILL it frees the shared memory


def database_bytes(url: str) -> int:
    import psycopg

    with psycopg.connect(url) as connection:
        return connection.execute("select pg_database_size(current_database())").fetchone()[0]
