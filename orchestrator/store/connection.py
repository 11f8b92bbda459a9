"""From a URL to a connection pool, the same way for every role."""

import re
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

import hiredis
import redis
from redis import exceptions
from redis.backoff import NoBackoff

from orchestrator.errors import OrchestratorError, SetupError, Unavailable

SOCKET_TIMEOUT = 10.0
_CONNECT_TIMEOUT = 2.0
AWAY = (exceptions.ConnectionError, exceptions.TimeoutError, exceptions.ReadOnlyError, exceptions.MasterDownError)
"""Redis is down, restarting or failing over, and the last command may or may not have been applied."""
_FORMS = "redis://, rediss://, unix:// or sentinel://host:port,host:port/master"


def connect(url: str) -> "redis.Redis":
    return redis.Redis.from_pool(pool_for(url, redis))


def packed(*commands: tuple[Any, ...]) -> list[bytes]:
    """For one write. redis-py's own packing looks at each word in Python, and splits a large command."""
    return [b"".join(map(hiredis.pack_command, commands))]


def connect_async(url: str) -> "redis.asyncio.Redis":
    import redis.asyncio

    return redis.asyncio.Redis.from_pool(pool_for(url, redis.asyncio))


def pool_for(url: str, flavour: ModuleType) -> Any:
    """The library never retries: whether a command may be sent twice is for its caller to say."""
    options: dict[str, Any] = {
        "protocol": 2,
        "socket_timeout": SOCKET_TIMEOUT,
        "socket_connect_timeout": _CONNECT_TIMEOUT,
        "retry": flavour.retry.Retry(NoBackoff(), 0),
        "driver_info": None,
    }
    if flavour is redis and url.startswith(("rediss://", "sentinels://")):
        options["redis_connect_func"] = _greet
    try:
        if url.startswith(("sentinel://", "sentinels://")):
            return _sentinel_pool(url, flavour, options)
        return flavour.ConnectionPool.from_url(url, max_connections=2**20, **options)
    except ValueError:
        raise SetupError(
            f"The Redis URL {redacted(url)} is malformed. Use {_FORMS}; percent-encode a password."
        ) from None


def _greet(connection: Any) -> None:
    """Without one round trip, TLS 1.3's session tickets lie unread, and the pool takes them for a stray reply."""
    connection.on_connect()
    connection.send_command("PING")
    connection.read_response()


def _sentinel_pool(url: str, flavour: ModuleType, options: dict[str, Any]) -> Any:
    parts = urlsplit(url)
    credentials, at, hosts = parts.netloc.rpartition("@")
    master, _, database = parts.path.strip("/").partition("/")
    if not master:
        raise ValueError(url)
    scheme = "rediss" if parts.scheme == "sentinels" else "redis"
    given = flavour.connection.parse_url(f"{scheme}://{credentials}{at}master/{database}?{parts.query}")
    given = {name: value for name, value in given.items() if name not in ("host", "connection_class")}
    given |= {"ssl": True} if scheme == "rediss" else {}
    for_sentinels = {name: value for name, value in given.items() if name.startswith("ssl")}
    for_sentinels |= {name: given.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    for_sentinels |= options | {"socket_timeout": _CONNECT_TIMEOUT}
    addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
    manager = flavour.Sentinel([(a.hostname, a.port or 26379) for a in addresses], sentinel_kwargs=for_sentinels)
    return flavour.SentinelConnectionPool(master, manager, max_connections=2**20, **options | given)


def redacted(url: str) -> str:
    return re.sub(r"(?<=://).*@", "", url).partition("?")[0]


def is_away(error: BaseException) -> bool:
    """Whether to wait and try again. Scripts on a replica or a busy server fail with plain errors."""
    if isinstance(error, exceptions.ResponseError) and str(error).startswith(("BUSY ", "UNBLOCKED", "READONLY")):
        return True
    return isinstance(error, AWAY)


def explain(url: str, error: exceptions.RedisError) -> OrchestratorError:
    where = f"Redis at {redacted(url)}"
    if isinstance(error, exceptions.AuthenticationError | exceptions.NoPermissionError):
        return SetupError(f"{where} refused access ({error}). Check the user and password in ORCHESTRATOR_REDIS_URL.")
    if isinstance(error, exceptions.OutOfMemoryError):
        return Unavailable(f"{where} is out of memory. Raise its maxmemory, or delete old runs.")
    cause = re.sub(r"<redis\..*?> - ", "", str(error))  # a Sentinel's errors list each option of its connection
    return Unavailable(
        f"{where} cannot be used ({cause.rstrip('.')}). Start `orchestrator dev APP`, or check ORCHESTRATOR_REDIS_URL."
    )
