"""Middleware for every route: it checks the token and the limits, and times the request."""

import asyncio
import hmac
import time
from functools import cache

from prometheus_client import Histogram
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .batching import queue_full

MAX_BODY_BYTES = 1 << 20
BODY_SECONDS = 10

_PUBLIC_PATHS = ("/", "/page.js", "/page.css", "/healthz", "/readyz")
"""These paths need no token, have no body, and do not count towards the queue's limit."""
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_TOO_LARGE = f"The body is over the limit of {MAX_BODY_BYTES:,} bytes."


def refusal(status: int, detail: str) -> JSONResponse:
    return JSONResponse({"detail": detail}, status, _HEADERS.get(status))


class Guard:
    """Reads a request's body into `scope["body"]`, but only after the request has passed the checks."""

    def __init__(self, app: ASGIApp, token: str | None, limit: int, seconds: Histogram) -> None:
        self._app, self._token, self._limit = app, token and token.encode(), limit
        self._latency, self._in_flight = cache(seconds.labels), 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in _PUBLIC_PATHS:
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def send_and_note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        self._in_flight += 1
        try:
            refused = self._refusal(scope) or await _read_body(scope, receive)
            await (refused or self._app)(scope, receive, send_and_note_status)
        finally:
            self._in_flight -= 1
            # Unknown paths share one label. Otherwise a caller could create any number of time series.
            self._latency(scope["path"] if "endpoint" in scope else "none", status).observe(
                time.perf_counter() - started
            )

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = dict(scope["headers"])
        if self._token:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(given.strip(), self._token):
                return refusal(401, "Send the service's token as 'Authorization: Bearer TOKEN'.")
        if int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
            return refusal(413, _TOO_LARGE)
        if self._in_flight > self._limit and scope["path"] != "/metrics":
            return refusal(503, str(queue_full(self._limit)))
        return None


async def _read_body(scope: Scope, receive: Receive) -> JSONResponse | None:
    body, message = bytearray(), {"more_body": True}
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while message.get("more_body"):
                message = dict(await receive())
                body += message.get("body", b"")  # type: ignore[arg-type]
                if len(body) > MAX_BODY_BYTES:
                    return refusal(413, _TOO_LARGE)
    except TimeoutError:
        return refusal(408, f"The body did not arrive within {BODY_SECONDS} seconds.")
    scope["body"] = body
    return None
