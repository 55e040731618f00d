"""What a request must pass before its body is read: the token and the size limit."""

import secrets

from fastapi import HTTPException
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from phasescope.storage.scan_files import MOST_FILE_BYTES

PREDICT = "/api/v1/predict"
RECONSTRUCTIONS = "/api/v1/reconstructions"
MOST_JSON_BYTES = 2**16


class Guards:
    """Middleware, because FastAPI takes in a whole upload before it runs a dependency.

    Every method but GET and HEAD needs the token, except on the one route that changes nothing.
    """

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        limit = MOST_FILE_BYTES if scope["path"] in (PREDICT, RECONSTRUCTIONS) else MOST_JSON_BYTES
        too_large = f"The request is past the limit of {limit:,} bytes."
        changes_state = scope["method"] not in ("GET", "HEAD") and scope["path"] != PREDICT
        if changes_state and not self._has_token(headers):
            detail = {"detail": "Send the header `Authorization: Bearer $PHASESCOPE_TOKEN`."}
            return await JSONResponse(detail, 401, {"WWW-Authenticate": "Bearer"})(
                scope, receive, send
            )
        if int(headers.get("content-length", 0)) > limit:
            return await JSONResponse({"detail": too_large}, 413)(scope, receive, send)
        if limit == MOST_JSON_BYTES:  # `curl -d` calls its body a form unless told otherwise.
            MutableHeaders(scope=scope)["content-type"] = "application/json"
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise HTTPException(413, too_large)
            return message

        return await self._app(scope, counted, send)

    def _has_token(self, headers: Headers) -> bool:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and secrets.compare_digest(token.encode(), self._token)
