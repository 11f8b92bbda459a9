"""The settings that only the API has."""

from typing import Annotated, Any, Self, cast
from urllib.parse import urlsplit

from pydantic import field_validator
from pydantic_settings import NoDecode

from orchestrator.settings import Settings

_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


class ApiSettings(Settings):
    api_origins: Annotated[frozenset[str], NoDecode] = frozenset()
    """Origins of the web pages that may call the API, separated by commas."""

    api_hosts: Annotated[frozenset[str], NoDecode] = frozenset()
    """Names that the API may be reached by, besides loopback's, separated by commas."""

    @classmethod
    def load(cls, **flags: Any) -> Self:
        return cast(Self, super().load(**flags))

    @field_validator("api_origins", mode="before")
    @classmethod
    def _origins(cls, listed: Any) -> set[str]:
        origins = set()
        for entry in _entries(listed):
            url = urlsplit(entry)
            if not url.scheme or not url.netloc or "*" in entry:
                raise ValueError(f"write each origin in full, such as http://localhost:3000, unlike {entry!r}")
            origins.add(f"{url.scheme}://{url.netloc.removesuffix(_DEFAULT_PORTS.get(url.scheme, ''))}")
        return origins

    @field_validator("api_hosts", mode="before")
    @classmethod
    def _hosts(cls, listed: Any) -> set[str]:
        if any("*" in entry for entry in _entries(listed)):
            raise ValueError("write each name in full, with no *")
        return {host_name(entry.rpartition("://")[2]) for entry in _entries(listed)} - {""}


def host_name(authority: str) -> str:
    """Without the port. Empty if it is malformed."""
    try:
        return urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""


def _entries(listed: Any) -> list[str]:
    return listed.lower().replace(",", " ").split() if isinstance(listed, str) else list(listed)
