import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import redis

from orchestrator.errors import SetupError
from orchestrator.local import RedisServer
from orchestrator.local.redis_binary import find_redis


def fake_server(folder, name, version):
    program = folder / name
    program.write_text(f"#!/bin/sh\necho 'Redis server v={version} sha=00000000:0'\n")
    program.chmod(0o755)
    return str(program)


def test_the_default_server_is_durable_and_private(tmp_path):
    with RedisServer(tmp_path) as server:
        config = redis.from_url(server.url, decode_responses=True).config_get()
        durable = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction", "port": "0"}
        assert config.items() >= durable.items()
        assert int(config["maxmemory"]) > 0
        for path in (Path(server.url.removeprefix("unix://")), tmp_path / "appendonlydir"):
            assert path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("port", [None, 0])
@pytest.mark.parametrize("end", [RedisServer.stop, RedisServer.kill])
def test_it_comes_back_at_the_same_address_with_its_data(tmp_path, port, end):
    with RedisServer(tmp_path, port=port) as server:
        url = server.url
        redis.from_url(url).set("kept", "yes")
        end(server)
        with pytest.raises(redis.ConnectionError):
            redis.from_url(url).ping()
        server.start()
        assert redis.from_url(url).get("kept") == b"yes"


@pytest.mark.parametrize("folder", ["deep" * 40, 'my "项目" 100%25 #1?'])
def test_any_folder_can_hold_the_data(tmp_path, folder):
    with RedisServer(tmp_path / folder) as server:
        assert redis.from_url(server.url).set("key", "value")
    assert list((tmp_path / folder / "appendonlydir").iterdir())
    assert not Path(server.url.removeprefix("unix://")).parent.exists()


def test_options_override_the_defaults(tmp_path):
    with RedisServer(tmp_path, options=["--maxmemory", "10mb"]) as server:
        assert redis.from_url(server.url).info("memory")["maxmemory"] == 10 * 2**20


def test_a_second_server_on_the_same_data_is_refused(tmp_path):
    with RedisServer(tmp_path) as first:
        with pytest.raises(SetupError, match="Another Redis server is using"):
            RedisServer(tmp_path).start()
        assert redis.from_url(first.url).ping()


def test_a_port_in_use_is_named_as_the_cause(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SetupError, match="already in use"):
        RedisServer(tmp_path, port=taken.getsockname()[1]).start()


def test_an_old_redis_on_path_is_passed_over(tmp_path, monkeypatch):
    fake_server(tmp_path, "redis-server", "6.2.14")
    valkey = fake_server(tmp_path, "valkey-server", "8.1.0")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_redis() == valkey


def test_a_failed_install_gives_the_command_to_run(tmp_path, monkeypatch):
    (tmp_path / "rattler.py").write_text("raise OSError('no network')")
    for name in ("PATH", "HOME", "XDG_CACHE_HOME", "PYTHONPATH"):
        monkeypatch.setenv(name, str(tmp_path))
    with pytest.raises(SetupError, match=r"(apt install redis-server|brew install redis).*install\.log"):
        find_redis()


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_two_processes_with_no_redis_on_path_share_one_install(tmp_path):
    script = (
        "import sys, redis; from orchestrator.local import RedisServer\n"
        "with RedisServer(sys.argv[1]) as server: print(redis.from_url(server.url).eval('return 6 * 7', 0))"
    )
    env = os.environ | dict.fromkeys(("PATH", "HOME", "XDG_CACHE_HOME"), str(tmp_path))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    users = [subprocess.Popen([sys.executable, "-c", script, tmp_path / name], env=env, **pipes) for name in "ab"]
    printed, notices = zip(*(user.communicate() for user in users), strict=True)
    assert printed == ("42\n", "42\n"), notices
    assert "".join(notices).count("Installing conda-forge's") == 1
