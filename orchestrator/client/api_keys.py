"""Keys for the HTTP API."""

import hashlib
import hmac
import re
import secrets
import time
from collections.abc import Callable

from orchestrator.client.inputs import check_name
from orchestrator.client.session import Session
from orchestrator.errors import NotFound
from orchestrator.store import api_keys
from orchestrator.store.api_keys import KeyRecord, Role

_KEY = re.compile(r"orch_([0-9a-f]{16})_[0-9a-f]{64}")


class ApiKeys:
    def __init__(self, session: Callable[[], Session]) -> None:
        self._session = session

    async def create(self, user_id: str, *, tier: str | None = None, role: Role = "user") -> tuple[str, KeyRecord]:
        """The key, which cannot be had again, and its record."""
        check_name("A user's id", user_id)
        check_name("A tier's name", tier)
        key_id = secrets.token_hex(8)
        key = f"orch_{key_id}_{secrets.token_hex(32)}"
        record = KeyRecord(key_id, _digest(key), user_id, role, round(time.time(), 3), tier)
        await api_keys.save(self._session().link, record)
        return key, record

    async def all(self) -> list[KeyRecord]:
        return await api_keys.read_all(self._session().link)

    async def revoke(self, key_id: str) -> KeyRecord:
        """Takes a key's id, or the key."""
        key_id = whole[1] if (whole := _KEY.fullmatch(key_id)) else key_id
        record = await api_keys.read(self._session().link, key_id)
        if record is None:
            raise NotFound("There is no key with that id. `orchestrator keys list` shows them.")
        record.revoked_at = record.revoked_at or round(time.time(), 3)
        await api_keys.save(self._session().link, record)
        return record

    async def verify(self, key: str) -> KeyRecord | None:
        """None unless the key is in force."""
        record = await api_keys.read(self._session().link, whole[1]) if (whole := _KEY.fullmatch(key)) else None
        return record if record and not record.revoked_at and hmac.compare_digest(record.digest, _digest(key)) else None

    async def any_created(self) -> bool:
        return await api_keys.any_created(self._session().link)


def _digest(key: str) -> str:
    """A key has 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(key.encode()).hexdigest()
