"""Logs a configuration error at most once a minute, since every request would otherwise repeat it."""

import time

from pointsman.base_client import log

PAUSE_S = 60

_logged_at: dict[str, float] = {}


def complain(message: str) -> None:
    """The message must hold nothing that a client chose, since each distinct one is kept for good."""
    now = time.monotonic()
    if message not in _logged_at or now - _logged_at[message] >= PAUSE_S:
        _logged_at[message] = now
        log.error("pointsman: %s", message)
