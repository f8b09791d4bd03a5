"""Works out from an exception whose fault a failed attempt was."""

import email.utils
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

OVERSIZED = 413
RATE_LIMITED = 429
CLIENT_CLOSED = 499
LONGEST_PAUSE_S = 86_400
# Matched by class name, so that none of their libraries must be installed.
TRANSPORT_ERRORS = {
    "APIError",  # openai, anthropic
    "ClientError",  # aiohttp
    "ConnectionError",  # Python, requests, botocore
    "ChunkedEncodingError",  # requests
    "gaierror",  # socket
    "HTTPClientError",  # botocore
    "HTTPError",  # urllib3
    "HTTPException",  # http.client
    "ProviderError",
    "SSLError",
    "Timeout",  # requests
    "TimeoutError",
    "TransportError",  # httpx
    "URLError",  # urllib
}


@dataclass(frozen=True)
class Fault:
    """Why an attempt failed. The sidecar assigns blame by the HTTP `status`; without one, it blames the provider."""

    status: int | None = None
    retry_after_s: float | None = None

    @classmethod
    def of(cls, error: BaseException) -> Self | None:
        """The fault behind an exception of a common HTTP or LLM library. `None` if no provider caused it."""
        status = _status_of(error)
        if status is None:
            return cls() if any(kind.__name__ in TRANSPORT_ERRORS for kind in type(error).__mro__) else None
        if vars(error).get("code") == "context_length_exceeded":
            return cls(OVERSIZED)
        return cls(status, retry_after_s(getattr(_response_of(error), "headers", None)))

    @property
    def is_callers(self) -> bool:
        return self.status in (OVERSIZED, CLIENT_CLOSED)


NOBODYS = Fault(CLIENT_CLOSED)
"""Ends an attempt, and counts against no arm."""


def retry_after_s(headers: Mapping[str, str] | None) -> float | None:
    """The pause that `Retry-After` asks for, as a number of seconds or a date."""
    text = headers.get("retry-after", "") if headers else ""
    with suppress(ValueError, OverflowError):
        is_number = text.replace(".", "").isdecimal()
        pause_s = float(text) if is_number else email.utils.parsedate_to_datetime(text).timestamp() - time.time()
        return min(pause_s, LONGEST_PAUSE_S) if pause_s > 0 else None
    return None


def _response_of(error: BaseException) -> object:
    response = getattr(error, "response", None)
    return error if response is None else response


def _status_of(error: BaseException) -> int | None:
    response = _response_of(error)
    found = [getattr(holder, name, None) for holder in (error, response) for name in ("status_code", "status")]
    if isinstance(response, dict):  # botocore
        found.append(response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
    return next((int(status) for status in found if isinstance(status, int) and 400 <= status < 600), None)
