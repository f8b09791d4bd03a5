"""The client for asyncio."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Self

import aiohttp

from pointsman import wire
from pointsman.base_client import PROBE_PAUSE_S, RATING_TIMEOUT_S, BaseClient, unreachable
from pointsman.decision import Answer, Arms, Decision, Routed
from pointsman.errors import SidecarDown
from pointsman.faults import Fault

# A timeout lasts at least this many event loop iterations: several times what a call on a new connection needs.
TIMEOUT_SLICES = 25


class AsyncClient(BaseClient):
    """The async form of `Client`. Use it from one event loop; it can be created before that loop runs."""

    def __init__(self, url: str | None = None, *, token: str | None = None, timeout_s: float | None = None) -> None:
        super().__init__(url, token=token, timeout_s=timeout_s)
        self._session: aiohttp.ClientSession | None = None
        self._background: set[asyncio.Task[Any]] = set()
        self._prober: asyncio.Task[None] | None = None

    async def route(
        self,
        key: str,
        arms: Arms,
        call: Callable[[str], Awaitable[Answer]],
        *,
        session: str | None = None,
        cost_usd: Callable[[str, Answer], float | None] | None = None,
    ) -> Routed[Answer]:
        """See `Client.route`. Being cancelled, as by `asyncio.timeout`, is reported as giving up."""
        decision = await self.decide(key, arms, session=session)
        untried = decision.ranking[: wire.MAX_ATTEMPTS]
        try:
            while True:
                arm, started = untried.pop(0), time.monotonic()
                try:
                    answer = await call(arm)
                    break
                except Exception as error:
                    if fault := Fault.of(error):
                        await self.fail(decision, arm, fault)
                    if not (fault and untried):
                        raise
                except asyncio.CancelledError:
                    self.in_background(self._report(wire.abandonment(decision, arm)))
                    raise
            latency_ms = (time.monotonic() - started) * 1000
            cost = cost_usd(arm, answer) if cost_usd else None
            envelope = await self.complete(decision, arm, latency_ms=latency_ms, cost_usd=cost)
            return Routed(answer, arm, decision.id, envelope)
        finally:
            if decision.awaited:
                self.in_background(self.release(decision))

    async def decide(
        self, key: str, arms: Arms, *, session: str | None = None, decision_id: str | None = None
    ) -> Decision:
        """See `Client.decide`."""
        offer = wire.offer(arms)
        with self._noting_bans(key, offer):
            answer = await self._ask(wire.decide(key, offer, session, decision_id))
        return self._decision(key, offer, session, answer)

    async def fail(self, decision: Decision, arm: str, fault: Fault) -> None:
        """See `Client.fail`."""
        await self._report(wire.failure(decision, arm, fault))

    async def abandon(self, decision: Decision, arm: str) -> None:
        """See `Client.abandon`."""
        await self._report(wire.abandonment(decision, arm))

    async def release(self, decision: Decision) -> None:
        """See `Client.release`."""
        await self._report(wire.release(decision))

    async def complete(
        self,
        decision: Decision,
        arm: str,
        *,
        latency_ms: float | None = None,
        cost_usd: float | None = None,
        quality: float | None = None,
    ) -> str | None:
        """See `Client.complete`."""
        return await self._report(wire.completion(decision, arm, latency_ms, cost_usd, quality))

    async def seal(self, decision: Decision, arm: str, *, is_waiting: bool = False) -> str | None:
        """See `Client.seal`."""
        return await self._report(wire.seal(decision, arm, is_waiting))

    async def rate(
        self,
        rating: float | None,
        *,
        envelope: str | None = None,
        decision_id: str | None = None,
        revision: int | None = None,
        rater: str | None = None,
    ) -> None:
        """See `Client.rate`."""
        await self._post(wire.feedback(envelope, decision_id, rating, revision, rater), RATING_TIMEOUT_S)

    def in_background(self, report: Coroutine[Any, Any, object]) -> None:
        """Sends a report without waiting for it. `close` waits for those still under way."""
        task = asyncio.create_task(report)
        self._background.add(task)
        task.add_done_callback(self._background.discard)

    async def close(self) -> None:
        await asyncio.gather(*self._background)
        if self._prober:
            self._prober.cancel()
        if self._session:
            await self._session.close()
        self._session, self.is_down = None, False
        self._log_unreported(pause_s=0)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _report(self, message: wire.Message | None) -> str | None:
        if message:
            with self._reporting(message):
                return (await self._ask(message) or {}).get("envelope")
        return None

    async def _ask(self, message: wire.Message) -> wire.Json | None:
        if self.is_down:
            self.count_unreported(message.name)
        else:
            with self._watching(message):
                return await self._post(message, self._timeout_s)
        return None

    async def _post(self, message: wire.Message, timeout_s: float) -> wire.Json:
        """Posts with a timeout that a blocked event loop cannot use up.

        The timeout is a chain of short timers, each set when the last fires. However long the loop is blocked, that
        costs only one of them, and so is not mistaken for a slow sidecar.
        """
        loop = asyncio.get_running_loop()
        timer: asyncio.Handle

        def pass_slice(left: int) -> None:
            nonlocal timer
            if left:
                timer = loop.call_later(timeout_s / TIMEOUT_SLICES, pass_slice, left - 1)
            else:
                deadline.reschedule(-math.inf)

        try:
            async with asyncio.timeout(None) as deadline:
                timer = loop.call_soon(pass_slice, TIMEOUT_SLICES)
                try:
                    return await self._exchange(message)
                finally:
                    timer.cancel()
        except TimeoutError:
            raise SidecarDown(f"no answer within {timeout_s} s") from None
        except aiohttp.ClientError as error:
            raise unreachable(error) from None

    async def _exchange(self, message: wire.Message) -> wire.Json:
        # No limit on connections: a wait for a free one would use up the timeout and look like an outage.
        self._session = self._session or aiohttp.ClientSession(
            headers=self._headers, connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout()
        )
        url = f"{self._url}/v1/{message.name}"
        async with self._session.post(url, data=message.body(), allow_redirects=False) as response:
            return message.read_answer(response.status, await response.read())

    def _start_probing(self) -> None:
        self._prober = asyncio.create_task(self._probe())

    async def _probe(self) -> None:
        while self.is_down:
            await asyncio.sleep(PROBE_PAUSE_S)
            with self._probing():
                await self._post(wire.PROBE, self._timeout_s)
