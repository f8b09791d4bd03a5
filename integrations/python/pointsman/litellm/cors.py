"""Lets a page of another origin read the module's headers."""

import sys
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from pointsman.base_client import log
from pointsman.wire import Json

Send = Callable[[Json], Awaitable[None]]


def expose_headers(names: Iterable[str]) -> None:
    """LiteLLM has no setting for this, and overwrites what a hook returns, so the proxy's ASGI app is wrapped."""
    app = getattr(sys.modules.get("litellm.proxy.proxy_server"), "app", None)
    if not (app and (inner := getattr(app, "middleware_stack", None))):
        log.warning("pointsman: found no running proxy to wrap, so pages of other origins cannot read its headers")
        return
    exposed = (b"access-control-expose-headers", ", ".join(names).encode())

    async def wrapped(scope: Json, receive: Any, send: Send) -> None:
        async def send_exposing(message: Json) -> None:
            headers = message.get("headers", ())
            # The proxy's own CORS settings still decide which origins are allowed.
            if any(name == b"access-control-allow-origin" for name, _ in headers):
                message = {**message, "headers": [*headers, exposed]}
            await send(message)

        await inner(scope, receive, send_exposing)

    app.middleware_stack = wrapped
