"""Reads the arguments of a request, as LiteLLM's hooks get them."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pointsman.wire import Json

Request = Mapping[str, Any]

CREDENTIALS = ("api_key", "api_base", "base_url")
TIMEOUTS = ("timeout", "request_timeout", "stream_timeout", "stream_ttft_timeout")
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def metadata_of(request: Request) -> Json:
    """Where the proxy keeps its own notes, which depends on the endpoint."""
    return request.get("litellm_metadata") or request.get("metadata") or {}


def is_routable(request: Request) -> bool:
    """False if the client brings its own provider key or URL, or asks for several models at once.

    The outcome of the first says nothing about the deployment, and the second is not one decision.
    """
    return not any(name in request for name in CREDENTIALS) and "," not in str(request.get("model"))


def callers_timeout_s(request: Request) -> float:
    """The shortest timeout that the client set. Read it before the router merges in those of a deployment."""
    shortest = math.inf
    if request.get("client_side_timeout") or request.get("client_side_stream_ttft_timeout"):
        for name in TIMEOUTS:
            with suppress(KeyError, OverflowError, TypeError, ValueError):
                shortest = min(shortest, float(request[name]))
    return shortest


def has_sendable_headers(request: Request) -> bool:
    """A client can add headers that the HTTP library refuses, which LiteLLM reports as a 500 of the provider."""
    return all(
        isinstance(headers, Mapping)
        and all(
            HEADER_NAME.fullmatch(str(name)) and isinstance(value, str) and value.isascii() and value.isprintable()
            for name, value in headers.items()
        )
        for headers in (request.get("extra_headers") or {}, request.get("headers") or {})
    )


def was_rate_limited(request: Request) -> bool:
    """Whether the try before this one met a rate limit, be it one of LiteLLM's own."""
    earlier = metadata_of(request).get("previous_models") or [{}]
    return earlier[-1].get("exception_type") in ("RateLimitError", "RouterRateLimitErrorBasic")


def note_in_logs(request: Request, **notes: str | None) -> None:
    """LiteLLM's spend logs and logging callbacks get only the metadata that it knows, such as this field."""
    metadata = metadata_of(request)
    given = metadata.get("spend_logs_metadata")
    metadata["spend_logs_metadata"] = {**(given if isinstance(given, dict) else {}), **notes}
