"""Every error leaves as `{"detail": text}` with a status that clients can act on."""

from collections.abc import Sequence
from typing import Any

import structlog
from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse

from orchestrator import errors
from orchestrator.errors import OrchestratorError


class Unauthenticated(OrchestratorError):
    """The request has no key that is in force."""


class Forbidden(OrchestratorError):
    """The caller is known, and may not do this."""


class Malformed(OrchestratorError):
    """The body is not JSON that can be read."""


class Unsupported(errors.InvalidInput):
    """Ignoring this option would change the result."""


_STATUSES: dict[type[OrchestratorError], int] = {
    Malformed: 400,
    Unauthenticated: 401,
    Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.LimitExceeded: 413,
    errors.Unavailable: 503,
    errors.SetupError: 503,
    errors.WaitTimeout: 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}


def describe(error: OrchestratorError) -> tuple[int, str]:
    """The status and the text for a caller. The address of Redis goes only to the log."""
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 422)
    if status == 503 and str(error).startswith("Redis at"):
        structlog.get_logger().warning("redis unavailable", error=str(error))
        return status, "Redis is not available. Try again shortly."
    return status, str(error)


def problem(status: int, detail: str) -> JSONResponse:
    return JSONResponse({"detail": detail}, status, _HEADERS.get(status))


def first_fault(faults: Sequence[Any]) -> str:
    """From pydantic's list. It does not repeat the input, which may be large."""
    fault = faults[0]
    where = ".".join(str(part)[:80] for part in fault["loc"]) or "body"
    if fault["type"] == "extra_forbidden":
        return f"{where}: there is no such option, or it is not supported."
    if isinstance(fault.get("input"), bytes):
        return "The body must be JSON, sent with Content-Type: application/json."
    return f"{where}: {fault['msg']:.300}."


def install(app: FastAPI) -> None:
    @app.exception_handler(OrchestratorError)
    async def ours(_: HTTPConnection, error: OrchestratorError) -> JSONResponse:
        return problem(*describe(error))

    @app.exception_handler(RequestValidationError)
    async def invalid(_: HTTPConnection, error: RequestValidationError) -> JSONResponse:
        return problem(422, first_fault(error.errors()))

    @app.exception_handler(HTTPException)
    async def routing(_: HTTPConnection, error: HTTPException) -> JSONResponse:
        return JSONResponse({"detail": error.detail}, error.status_code, error.headers)

    @app.exception_handler(Exception)
    async def unexpected(_: HTTPConnection, error: Exception) -> JSONResponse:
        return problem(500, "The API failed. Its log has the cause.")
