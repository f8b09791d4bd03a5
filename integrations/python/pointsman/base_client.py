"""What both clients do apart from I/O: settings, outages, counting losses, and deciding without a sidecar."""

import logging
import math
import os
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from pointsman import wire
from pointsman.decision import Arm, Arms, Decision
from pointsman.errors import AllArmsOff, Refused, SidecarDown
from pointsman.memory import Memory

PROBE_PAUSE_S = 1
LOG_PAUSE_S = 5
# For a rating the sidecar may have to ask the learner, which has 10 s to answer.
RATING_TIMEOUT_S = 15

log = logging.getLogger("pointsman")


class BaseClient:
    """Once a call finds the sidecar down, calls skip it until a background probe gets an answer."""

    def __init__(self, url: str | None = None, *, token: str | None = None, timeout_s: float | None = None) -> None:
        """The defaults are `POINTSMAN_SIDECAR_URL`, `GATEWAY_API_TOKEN` and `POINTSMAN_TIMEOUT_S`."""
        self._url = _checked_url(url or os.environ.get("POINTSMAN_SIDECAR_URL") or "http://127.0.0.1:8091")
        self._timeout_s = _checked_timeout(
            (os.environ.get("POINTSMAN_TIMEOUT_S") or 0.5) if timeout_s is None else timeout_s
        )
        self._headers = _headers(token or os.environ.get("GATEWAY_API_TOKEN"))
        self.is_down = False
        """Whether requests are being routed without the sidecar."""
        self.unreported: Counter[str] = Counter()
        """The calls that the sidecar never got or refused, by name. `decide` counts requests routed without it."""
        self._memory = Memory()
        self._lock = threading.Lock()
        self._answered_at = self._logged_at = -math.inf
        self._is_log_due = False

    def decide_offline(self, key: str, arms: Arms, *, session: str | None = None) -> Decision:
        """Ranks by what the sidecar last said, as `decide` does while it is down."""
        ranking = self._memory.rank(key, wire.offer(arms), session)
        if not ranking:
            raise AllArmsOff("no_arms", "every arm offered was off when the sidecar last answered")
        return Decision(ranking)

    def count_unreported(self, what: str) -> None:
        with self._lock:
            self.unreported[what] += 1
            self._is_log_due = True
        self._log_unreported()

    def _start_probing(self) -> None:
        raise NotImplementedError

    @contextmanager
    def _watching(self, message: wire.Message) -> Iterator[None]:
        """Wraps a call that the request can do without: an outage is recorded and not raised."""
        started = time.monotonic()
        try:
            yield
        except SidecarDown as error:
            # It is an outage only if no other call was answered while this one waited.
            if self._answered_at < started:
                self._go_down(error)
            self.count_unreported(message.name)
        else:
            self._answered_at = time.monotonic()
            self._log_unreported()

    @contextmanager
    def _reporting(self, message: wire.Message) -> Iterator[None]:
        """A refused report must not fail a request that has been served."""
        try:
            yield
        except Refused as refusal:
            what = f"{message.name} ({refusal.reason})"
            if what not in self.unreported:
                log.warning("pointsman: the sidecar refused a %s: %s", message.name, refusal)
            self.count_unreported(what)

    @contextmanager
    def _noting_bans(self, key: str, arms: list[Arm]) -> Iterator[None]:
        try:
            yield
        except AllArmsOff:
            self._memory.note(key, arms, [])
            raise

    def _decision(self, key: str, arms: list[Arm], session: str | None, answer: wire.Json | None) -> Decision:
        if answer is None:
            return self.decide_offline(key, arms, session=session)
        ranking = answer["ranking"]
        self._memory.note(key, arms, list(ranking))
        return Decision(ranking, answer["choice"], answer["decision_id"], answer["ticket"], awaited=ranking[0])

    def _go_down(self, error: SidecarDown) -> None:
        with self._lock:
            was_down, self.is_down = self.is_down, True
        if not was_down:
            log.warning("pointsman: no sidecar, so requests go by its last rankings: %s", error)
            self._start_probing()

    @contextmanager
    def _probing(self) -> Iterator[None]:
        try:
            yield
        except Refused:
            self.is_down = False
            log.warning("pointsman: the sidecar is back")
        except SidecarDown:
            self._log_unreported()

    def _log_unreported(self, pause_s: float = LOG_PAUSE_S) -> None:
        with self._lock:
            if not self._is_log_due or time.monotonic() - self._logged_at < pause_s:
                return
            self._is_log_due, self._logged_at, counts = False, time.monotonic(), dict(self.unreported)
        log.warning("pointsman: unreported since the start: %s", counts)


def unreachable(error: Exception) -> SidecarDown:
    # Not the error's repr, which can hold the request's headers.
    return SidecarDown(f"{type(error).__name__} {error}")


def _checked_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
        raise ValueError("the sidecar's URL (POINTSMAN_SIDECAR_URL) must be like http://127.0.0.1:8091")
    return url.rstrip("/")


def _checked_timeout(given: str | float) -> float:
    try:
        timeout_s = float(given)
    except ValueError:
        timeout_s = math.nan
    if not 0 < timeout_s < math.inf:
        raise ValueError(f"the timeout (POINTSMAN_TIMEOUT_S) must be a number of seconds above 0, not {given!r}")
    return timeout_s


def _headers(token: str | None) -> dict[str, str]:
    if token and not (token.isascii() and token.isprintable()):
        raise ValueError("the sidecar's token (GATEWAY_API_TOKEN) must be printable ASCII, with no line break")
    return {"Content-Type": "application/json", **({"Authorization": f"Bearer {token}"} if token else {})}
