"""Follows one client request through its retries and fallbacks, and reports each step to the sidecar."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from litellm.exceptions import ServiceUnavailableError

from pointsman.async_client import AsyncClient
from pointsman.decision import Arm, Decision
from pointsman.errors import AllArmsOff, Refused
from pointsman.faults import RATE_LIMITED, Fault
from pointsman.litellm.attempts import Attempt, cost_of, is_hang_up
from pointsman.litellm.complaints import complain
from pointsman.litellm.deployments import Deployment, offer_of
from pointsman.litellm.identity import decision_id_for, session_of
from pointsman.litellm.narrowing import count_prompt_tokens, narrow
from pointsman.litellm.output import fault_if_empty
from pointsman.litellm.request import Request, note_in_logs, was_rate_limited


class Call:
    """Reports that precede a retry are awaited, so that the sidecar hears of a request's attempts in their order."""

    def __init__(self, client: AsyncClient, load: Counter[str], rater: str | None, callers_timeout_s: float) -> None:
        self.attempt: Attempt | None = None
        self.picks: list[Deployment] = []
        """The deployments that the filter last returned to LiteLLM."""
        self._client = client
        self._load = load  # The requests under way at each deployment, over all calls
        self._rater = rater
        self._callers_deadline = time.monotonic() + callers_timeout_s
        self._decisions: dict[str, Decision] = {}
        self._current: Decision | None = None
        self._is_pick_uncalled = False
        self._held: list[str] = []
        self._refusals: Counter[str] = Counter()
        self._failures: Counter[str] = Counter()

    async def pick(self, key: str, deployments: list[Deployment], messages: Any, request: Request) -> None:
        decision = await self._decide(key, offer_of(deployments), request)
        prompt_tokens = await count_prompt_tokens(deployments, messages, request)
        self.picks = narrow(deployments, decision, request, prompt_tokens, self._setbacks)
        self._is_pick_uncalled = True
        self.hold([each.id for each in self.picks])

    async def start_over(self, request: Request) -> None:
        """Closes the previous attempt when LiteLLM routes again, which is sometimes the only sign that it ended."""
        if self.attempt and self.attempt.answered:
            await self.settle()
        elif self.attempt and self.attempt.is_stream:
            await self.fail(None)
        elif self._is_pick_uncalled:
            # LiteLLM's own limits and checks turn a request away before any hook of the deployment.
            self._refusals.update(each.id for each in self.picks)
            decision, arms = self._current, {each.arm for each in self.picks}
            if decision and decision.awaited and arms == {decision.awaited} and was_rate_limited(request):
                arm = decision.awaited
                await self._client.fail(decision, arm, Fault(RATE_LIMITED))
        self.attempt, self.picks, self._is_pick_uncalled = None, [], False
        self.hold([])

    async def begin(self, key_of: Callable[[], str], deployment: Deployment, request: Request) -> None:
        """Starts an attempt. A deployment outside `picks` gets its own decision, which fails if its arm is off."""
        self._is_pick_uncalled = False
        self.hold([deployment.id])
        if deployment.arm is None:
            self.attempt = None
            self.release()
            return
        decision = self._current
        if not (decision and any(each.id == deployment.id for each in self.picks)):
            decision = await self._decide(key_of(), [Arm(deployment.arm)], request)
            self.picks = [deployment]
        if decision.awaited != deployment.arm:
            await self._client.release(decision)
        note_in_logs(request, pointsman_decision_id=decision.id, pointsman_arm=deployment.arm)
        self.attempt = Attempt.begun(decision, deployment.arm, deployment, request)

    async def fail(self, error: Exception | None, has_hung_up: bool = False) -> None:
        # Several hooks can fire for one failure.
        if not (attempt := self.attempt) or attempt.answered:
            return
        self.attempt = None
        self._failures[attempt.deployment_id] += 1
        self.hold([])
        if has_hung_up or is_hang_up(error) or self._has_caller_timed_out(error):
            await self._client.abandon(attempt.decision, attempt.arm)
        else:
            await self._client.fail(attempt.decision, attempt.arm, attempt.fault_of(error))

    async def settle(self, cost_usd: float | None = None) -> str | None:
        """Reports the answer, if a provider gave one, and returns its envelope. A further LLM call starts afresh."""
        attempt, self.attempt, envelope = self.attempt, None, None
        self._decisions.clear()
        if attempt and attempt.answered:
            if fault := fault_if_empty(attempt.response, attempt.has_token_limit):
                await self._client.fail(attempt.decision, attempt.arm, fault)
            else:
                envelope = await self._client.complete(
                    attempt.decision,
                    attempt.arm,
                    latency_ms=max(attempt.answered - attempt.started, 0) * 1000,
                    cost_usd=cost_usd or cost_of(attempt.response) or (0 if attempt.is_free else None),
                )
        self.release()
        return envelope

    def release(self) -> None:
        """Tells the sidecar that the attempt it expects will not be made, or it would count that as a stall."""
        left, self._current = self._current, None
        if left and left.awaited:
            self._client.in_background(self._client.release(left))

    def hold(self, deployment_ids: list[str]) -> None:
        """Counts this request in the load of these deployments, and of no others."""
        self._load.subtract(self._held)
        self._load.update(deployment_ids)
        self._held = deployment_ids

    def _has_caller_timed_out(self, error: Exception | None) -> bool:
        """A provider's error status is its fault whenever it comes. LiteLLM gives a timeout the status 408."""
        is_timeout = error is None or getattr(error, "status_code", 408) == 408
        return is_timeout and time.monotonic() >= self._callers_deadline

    def _setbacks(self, deployment: Deployment) -> tuple[int, int]:
        is_full = self._load[deployment.id] >= deployment.max_parallel_requests
        return self._refusals[deployment.id] + is_full, self._failures[deployment.id]

    async def _decide(self, key: str, offer: list[Arm], request: Request) -> Decision:
        decision = self._decisions.get(key)
        # Cooldowns can leave a retry with none of the arms that were ranked.
        if decision and not any(arm.name in decision.ranking for arm in offer):
            decision = None
        if decision is not self._current:
            self.release()
        try:
            decision = decision or await self._ask(key, offer, session_of(request))
        except AllArmsOff:
            message = f"pointsman: every available arm of {key} is off; an operator can undo that with `learner unset`"
            raise ServiceUnavailableError(message, llm_provider="", model=key) from None
        self._current = self._decisions[key] = decision
        return decision

    async def _ask(self, key: str, offer: list[Arm], session: str | None) -> Decision:
        try:
            return await self._client.decide(key, offer, session=session, decision_id=decision_id_for(self._rater))
        except AllArmsOff:
            raise
        except Refused as refusal:
            complain(f"the sidecar refuses to rank {[arm.name for arm in offer]}: {refusal}")
            self._client.count_unreported(f"decide ({refusal.reason})")
            return self._client.decide_offline(key, offer, session=session)
