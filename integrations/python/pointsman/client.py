"""The client for programs that block."""

import threading
import time
from collections.abc import Callable
from typing import Self

import urllib3

from pointsman import wire
from pointsman.base_client import PROBE_PAUSE_S, RATING_TIMEOUT_S, BaseClient, unreachable
from pointsman.decision import Answer, Arms, Decision, Routed
from pointsman.faults import Fault

KEPT_CONNECTIONS = 64


class Client(BaseClient):
    """Routes through a sidecar, and keeps routing if that is down. Thread-safe; create it after any fork."""

    def __init__(self, url: str | None = None, *, token: str | None = None, timeout_s: float | None = None) -> None:
        super().__init__(url, token=token, timeout_s=timeout_s)
        self._pool = urllib3.PoolManager(headers=self._headers, maxsize=KEPT_CONNECTIONS, retries=False)
        self._closed = threading.Event()

    def route(
        self,
        key: str,
        arms: Arms,
        call: Callable[[str], Answer],
        *,
        session: str | None = None,
        cost_usd: Callable[[str, Answer], float | None] | None = None,
    ) -> Routed[Answer]:
        """Calls `call` with each arm of the ranking until one answers, and reports every attempt.

        If all fail, it raises the last arm's exception. An exception that no provider caused is raised at once.
        """
        decision = self.decide(key, arms, session=session)
        untried = decision.ranking[: wire.MAX_ATTEMPTS]
        try:
            while True:
                arm, started = untried.pop(0), time.monotonic()
                try:
                    answer = call(arm)
                    break
                except Exception as error:
                    if fault := Fault.of(error):
                        self.fail(decision, arm, fault)
                    if not (fault and untried):
                        raise
                except BaseException:
                    self.abandon(decision, arm)
                    raise
            latency_ms = (time.monotonic() - started) * 1000
            cost = cost_usd(arm, answer) if cost_usd else None
            return Routed(answer, arm, decision.id, self.complete(decision, arm, latency_ms=latency_ms, cost_usd=cost))
        finally:
            self.release(decision)

    def decide(self, key: str, arms: Arms, *, session: str | None = None, decision_id: str | None = None) -> Decision:
        """Ranks the arms for one request. Raises `AllArmsOff`, or `Refused` for a bad name."""
        offer = wire.offer(arms)
        with self._noting_bans(key, offer):
            answer = self._ask(wire.decide(key, offer, session, decision_id))
        return self._decision(key, offer, session, answer)

    def fail(self, decision: Decision, arm: str, fault: Fault) -> None:
        """Reports a failed attempt. The sidecar then expects the next arm of the ranking to be called."""
        self._report(wire.failure(decision, arm, fault))

    def abandon(self, decision: Decision, arm: str) -> None:
        """Reports that the caller gave up. It counts against the arm only if the wait was far longer than usual."""
        self._report(wire.abandonment(decision, arm))

    def release(self, decision: Decision) -> None:
        """Reports that `decision.awaited`, if there is one, will not be called, as after a cache hit."""
        self._report(wire.release(decision))

    def complete(
        self,
        decision: Decision,
        arm: str,
        *,
        latency_ms: float | None = None,
        cost_usd: float | None = None,
        quality: float | None = None,
    ) -> str | None:
        """Reports that `arm` served the request, and returns the envelope by which the answer can be rated."""
        return self._report(wire.completion(decision, arm, latency_ms, cost_usd, quality))

    def seal(self, decision: Decision, arm: str, *, is_waiting: bool = False) -> str | None:
        """Reports the first token of a stream, and returns its envelope.

        To get the envelope earlier, pass `is_waiting`, and call again at the first token.
        """
        return self._report(wire.seal(decision, arm, is_waiting))

    def rate(
        self,
        rating: float | None,
        *,
        envelope: str | None = None,
        decision_id: str | None = None,
        revision: int | None = None,
        rater: str | None = None,
    ) -> None:
        """Rates an answer from 0 to 1, or withdraws with `None`. Raises `Refused` or `SidecarDown`.

        The highest `revision` wins. It defaults to the time in milliseconds; give your own if you retry.
        """
        self._post(wire.feedback(envelope, decision_id, rating, revision, rater), RATING_TIMEOUT_S)

    def close(self) -> None:
        self._closed.set()
        self._pool.clear()
        self._log_unreported(pause_s=0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _report(self, message: wire.Message | None) -> str | None:
        if message:
            with self._reporting(message):
                return (self._ask(message) or {}).get("envelope")
        return None

    def _ask(self, message: wire.Message) -> wire.Json | None:
        if self.is_down:
            self.count_unreported(message.name)
        else:
            with self._watching(message):
                return self._post(message, self._timeout_s)
        return None

    def _post(self, message: wire.Message, timeout_s: float) -> wire.Json:
        url, timeout = f"{self._url}/v1/{message.name}", urllib3.Timeout(total=timeout_s)
        try:
            response = self._pool.request("POST", url, body=message.body(), timeout=timeout, redirect=False)
        except urllib3.exceptions.HTTPError as error:
            raise unreachable(error) from None
        return message.read_answer(response.status, response.data)

    def _start_probing(self) -> None:
        threading.Thread(target=self._probe, name="pointsman-probe", daemon=True).start()

    def _probe(self) -> None:
        while self.is_down and not self._closed.wait(PROBE_PAUSE_S):
            with self._probing():
                self._post(wire.PROBE, self._timeout_s)
