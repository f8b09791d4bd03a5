"""Routes a LiteLLM proxy's model groups through `learner sidecar`. See config.yaml beside this file."""

import asyncio
import email.utils
import hashlib
import logging
import os
import time
import uuid
import weakref
from collections import Counter, OrderedDict
from collections.abc import AsyncGenerator, Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import aiohttp
import openai
from litellm.exceptions import ContentPolicyViolationError, ContextWindowExceededError, ServiceUnavailableError
from litellm.integrations.custom_logger import CustomLogger
from litellm.router_utils.clientside_credential_handler import is_clientside_credential

ARM = "pointsman_arm"
MODEL = "pointsman_model"
FEEDBACK_ROUTE = "/v1/feedback"
CALL_ID = "pointsman_call_id"
ENVELOPE_HEADER = "x-pointsman-envelope"
ANSWER_FIELDS = {
    "decide": {"ticket", "ranking"},
    "failure": set(),
    "abandon": set(),
    "completion": {"envelope"},
    "envelope": {"envelope"},
}
# These concern one call. Any other means that the sidecar is of no use for now.
REFUSALS = ("invalid", "too_large", "bad_ticket", "overloaded", "no_arms")
# No hook tells of every hang-up, so the oldest calls make room.
MAX_CALLS = 20_000
# The status of a hang-up. A failure that has it ends an attempt at the sidecar, and counts against nobody.
CLIENT_CLOSED = 499
PRICES = ("input_cost_per_token", "output_cost_per_token")

Json = dict[str, Any]
Request = Mapping[str, Any]
log = logging.getLogger("pointsman")


class Sidecar:
    """After one failed call it is left alone, until a probe in the background gets through."""

    def __init__(self) -> None:
        self.url = os.environ.get("POINTSMAN_SIDECAR_URL", "http://127.0.0.1:8091").rstrip("/")
        self.timeout = aiohttp.ClientTimeout(total=float(os.environ.get("POINTSMAN_TIMEOUT_S", "0.5")))
        token = os.environ.get("GATEWAY_API_TOKEN")
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.session: aiohttp.ClientSession | None = None
        self.is_down = False
        self.unreported: Counter[str] = Counter()
        self.is_log_due = False
        self.tasks: set[asyncio.Task[Any]] = set()

    async def call(self, name: str, body: Json) -> Json | None:
        """The answer, or None once the loss is counted. That every arm is off is an answer, with no ranking."""
        if not self.is_down:
            try:
                answer = await self._post(name, body)
            except (aiohttp.ClientError, TimeoutError, ValueError) as error:
                self._go_down(error)
            else:
                if "reason" not in answer:
                    return answer
                if answer["reason"] == "no_arms":
                    return {"ticket": "", "ranking": []}
                name = f"{name} ({answer['reason']})"
        self.count_unreported(name)
        return None

    def count_unreported(self, what: str) -> None:
        self.unreported[what] += 1
        if not self.is_log_due:
            self.is_log_due = True
            asyncio.get_running_loop().call_later(5, self._log_unreported)

    def in_background(self, work: Coroutine[Any, Any, Any]) -> None:
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)

    async def _post(self, name: str, body: Json) -> Json:
        # A session needs the running loop, which there is not yet when LiteLLM imports this.
        self.session = self.session or aiohttp.ClientSession(headers=self.headers, timeout=self.timeout)
        async with self.session.post(f"{self.url}/v1/{name}", json=body) as response:
            answer = await response.json(content_type=None)
        if isinstance(answer, dict):
            is_sound = answer.keys() >= ANSWER_FIELDS[name] if response.ok else answer.get("reason") in REFUSALS
            if is_sound:
                return answer
        raise ValueError(f"status {response.status}; check POINTSMAN_SIDECAR_URL and GATEWAY_API_TOKEN")

    def _go_down(self, error: Exception) -> None:
        if not self.is_down:
            self.is_down = True
            # Not its repr, which can hold the request's headers.
            log.warning("pointsman: no sidecar, so LiteLLM routes by itself: %s %s", type(error).__name__, error)
            self.in_background(self._probe())

    async def _probe(self) -> None:
        while self.is_down:
            await asyncio.sleep(1)
            [answer] = await asyncio.gather(self._post("decide", {"key": "-", "arms": ["-"]}), return_exceptions=True)
            self.is_down = isinstance(answer, BaseException)
        log.warning("pointsman: the sidecar is back")

    def _log_unreported(self) -> None:
        self.is_log_due = False
        log.warning("pointsman: unreported since the start: %s", dict(self.unreported))


@dataclass
class Decision:
    ticket: str
    ranking: list[str]
    failed: list[str] = field(default_factory=list)

    def next_attempt(self, arm: str) -> Json:
        return {"ticket": self.ticket, "arm": arm, "attempt": len(self.failed) + 1}


@dataclass
class Attempt:
    """One call of one deployment."""

    decision: Decision | None  # None where the sidecar did not route it
    arm: str | None
    is_stream: bool
    is_free: bool
    callers_timeout_s: float | None
    record: weakref.ref[Any]  # LiteLLM's logging object, which holds the whole prompt
    started: float = field(default_factory=time.time)
    answered: float | None = None
    response: Any = None  # Gets its cost only after the hook that tells of it

    def detail(self, name: str) -> Any:
        return getattr(self.record(), "model_call_details", {}).get(name)


@dataclass
class Call:
    """One client request, with its retries and fallbacks."""

    decisions: dict[str, Decision | None] = field(default_factory=dict)
    current: Decision | None = None  # The sidecar takes an attempt of this one to be under way
    attempt: Attempt | None = None


def metadata_of(request: Request) -> Json:
    """Where the proxy keeps its own notes, which depends on the endpoint."""
    return request.get("litellm_metadata") or request.get("metadata") or {}


def arm_of(deployment: Request) -> str | None:
    arm = (deployment.get("model_info") or {}).get(ARM)
    return None if arm is None else str(arm)


def model_of(deployment: Request) -> str:
    """Without its provider's prefixes, so that two providers of one model agree."""
    info, params = deployment.get("model_info") or {}, deployment["litellm_params"]
    if info.get(MODEL):
        return str(info[MODEL])
    return str(info.get("base_model") or params.get("base_model") or params["model"]).rpartition("/")[2].lower()


def shuffle_weights(deployments: list[Json]) -> list[float]:
    """The weights by which LiteLLM would pick among them by itself."""
    settings = [each["litellm_params"] for each in deployments]
    for name in ("weight", "rpm", "tpm"):
        if any(weights := [float(params.get(name) or 0) for params in settings]):
            return weights
    return [float(params.get("weight") != 0) for params in settings]


def offer_of(deployments: list[Json]) -> list[Json]:
    """An arm that several deployments share has their weights added up."""
    offer: dict[str, Json] = {}
    for deployment, weight in zip(deployments, shuffle_weights(deployments), strict=True):
        if arm := arm_of(deployment):
            offer.setdefault(arm, {"name": arm, "model": model_of(deployment), "weight": 0})["weight"] += weight
    return list(offer.values())


def digest(*parts: object) -> str:
    """A name that the sidecar takes, whatever a client put in the parts."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def session_of(request: Request) -> Json:
    """Two API keys that use the same id have a session each. An id that LiteLLM made up lasts for one request."""
    metadata = metadata_of(request)
    session_id = request.get("litellm_session_id") or metadata.get("session_id")
    if not session_id or metadata.get("litellm_session_id_generated"):
        return {}
    return {"session": digest(metadata.get("user_api_key_hash"), session_id)}


def name_rater(feedback: Json, key: Any) -> None:
    """A user's key rates as that user. Any other speaks for many people, and may say which one."""
    if key.user_id and key.user_role != "proxy_admin":
        feedback["rater"] = digest("user", key.user_id)
    elif key.end_user_id:
        feedback.setdefault("rater", digest("end user", key.end_user_id))


def weighted(deployment: Json, decision: Decision) -> Json:
    """Weights so steep that LiteLLM's shuffle takes the best deployment left by its own filters.

    Narrowing the list instead would fail the request whenever `order`, a tag or a context
    window ruled out the one that we had picked.
    """
    if deployment["litellm_params"].get("weight") == 0:
        return deployment
    preference = sorted(decision.ranking, key=decision.failed.count)
    arm = arm_of(deployment)
    rank = preference.index(arm) if arm in preference else len(preference)
    return {**deployment, "litellm_params": {**deployment["litellm_params"], "weight": 1e-9 ** min(rank, 33)}}


def is_priced_at_zero(settings: Request) -> bool:
    """LiteLLM gives a cost of 0 to a model that it has no price for too, so only the settings can tell."""
    info = settings.get("model_info") or {}
    return all(settings.get(price, info.get(price)) == 0 for price in PRICES)


def cost_of(response: Any) -> Any:
    return getattr(response, "_hidden_params", {}).get("response_cost")


def is_hang_up(error: Exception | None) -> bool:
    return getattr(error, "status_code", None) == CLIENT_CLOSED


def has_caller_timed_out(attempt: Attempt) -> bool:
    return attempt.callers_timeout_s is not None and time.time() - attempt.started >= attempt.callers_timeout_s


def fault_of(attempt: Attempt, error: Exception | None) -> Json:
    """The fields by which the sidecar tells whose fault a failure was. With none, it was the provider's."""
    # LiteLLM answers 500 to some requests that it cannot even translate for the provider.
    sent = attempt.detail("api_call_start_time")
    is_unsent = sent is None or sent.timestamp() < attempt.started
    if is_unsent or isinstance(error, ContextWindowExceededError | ContentPolicyViolationError):
        return {"status": CLIENT_CLOSED}
    status = getattr(error, "status_code", None)
    # The proxy's own timeout has the status 408, which would pass for a bad request.
    if status not in range(400, 600) or isinstance(error, openai.APITimeoutError):
        return {}
    pause_s = retry_after_s(error)
    return {"status": status, "retry_after_s": pause_s} if pause_s > 0 else {"status": status}


def retry_after_s(error: Exception | None) -> float:
    """The provider's Retry-After, which is a number of seconds or a date. Without one, 0."""
    text = (getattr(error, "litellm_response_headers", None) or {}).get("retry-after", "")
    with suppress(ValueError, OverflowError):
        if text.replace(".", "").isdecimal():
            return min(float(text), 86_400)
        return email.utils.parsedate_to_datetime(text).timestamp() - time.time()
    return 0


class Pointsman(CustomLogger):
    def __init__(self) -> None:
        super().__init__()
        self.sidecar = Sidecar()
        self.calls: OrderedDict[str, Call] = OrderedDict()
        # By group, the arms that were off when last offered. They stay off while the sidecar is down.
        self.off: dict[str, set[str]] = {}

    async def async_pre_call_hook(self, user_api_key_dict: Any, cache: Any, data: Json, call_type: Any) -> Json:
        if call_type == "pass_through_endpoint" and user_api_key_dict.request_route == FEEDBACK_ROUTE:
            name_rater(data, user_api_key_dict)
            return data
        # LiteLLM's own call id will not do, since clients can set it.
        metadata = metadata_of(data)
        metadata.pop(CALL_ID, None)
        # A client's own key says nothing of the deployment, and several models at once are not one decision.
        if not is_clientside_credential(data) and "," not in str(data.get("model")):
            call_id = metadata[CALL_ID] = uuid.uuid4().hex
            if task := asyncio.current_task():
                task.add_done_callback(lambda _: self._finish_unreported(call_id))
        return data

    async def async_filter_deployments(
        self,
        model: str,
        healthy_deployments: list[Json],
        messages: Any,
        request_kwargs: Json | None = None,
        parent_otel_span: Any = None,
    ) -> list[Json]:
        request = request_kwargs or {}
        arms = list(dict.fromkeys(filter(None, map(arm_of, healthy_deployments))))
        if call := self._call(request):
            if call.attempt and call.attempt.is_stream:
                # That LiteLLM routes again is the only sign of a stream that broke and is being rescued.
                await self._fail(request, None)
            if not arms:
                self._move_on(call, None)
        elif arms and (call_id := self._id(request)):
            call = self.calls[call_id] = Call()
            if len(self.calls) > MAX_CALLS:
                self.calls.popitem(last=False)
                self.sidecar.count_unreported("call that never ended")
        if not (call and arms):
            return healthy_deployments
        group = healthy_deployments[0]["model_name"]
        decision = call.decisions.get(group)
        # Cooldowns can leave a retry with none of the arms that were ranked.
        if group not in call.decisions or (decision and set(arms).isdisjoint(decision.ranking)):
            decision = call.decisions[group] = await self._decide(group, offer_of(healthy_deployments), request)
        allowed = set(decision.ranking) if decision else set(arms) - self.off.get(group, set())
        self._move_on(call, decision if allowed else None)
        if not allowed:
            message = (
                f"pointsman: every available arm of {group} is off; an operator can undo that with `learner unset`"
            )
            raise ServiceUnavailableError(message, llm_provider="", model=group)
        usable = [each for each in healthy_deployments if arm_of(each) in {None, *allowed}]
        return [weighted(each, decision) for each in usable] if decision else usable

    async def async_pre_call_deployment_hook(self, kwargs: Json, call_type: Any) -> None:
        if call := self._call(kwargs):
            arm, timeout = arm_of(kwargs), kwargs.get("timeout")
            timeout_s = float(timeout) if isinstance(timeout, int | float) else 0.0
            call.attempt = Attempt(
                decision=call.current if arm else None,
                arm=arm,
                is_stream=bool(kwargs.get("stream")),
                is_free=is_priced_at_zero(kwargs),
                callers_timeout_s=timeout_s if kwargs.get("client_side_timeout") else None,
                record=weakref.ref(kwargs["litellm_logging_obj"]),
            )

    async def async_post_call_success_deployment_hook(self, request_data: Json, response: Any, call_type: Any) -> None:
        """Runs neither for a stream nor for a cache hit."""
        if (call := self._call(request_data)) and call.attempt:
            call.attempt.answered, call.attempt.response = time.time(), response

    async def async_post_call_failure_deployment_hook(
        self, request_data: Request, exception: Exception, call_type: Any, fallback_depth: int | None = None
    ) -> None:
        await self._fail(request_data, exception)

    async def async_post_call_failure_hook(
        self, request_data: Json, original_exception: Exception, user_api_key_dict: Any, traceback_str: Any = None
    ) -> None:
        """The request has failed for good. Only here is a hang-up seen, or a broken stream that nothing rescued."""
        if isinstance(original_exception, openai.APIError) or is_hang_up(original_exception):
            await self._fail(request_data, original_exception)
        self._end(request_data)

    async def async_post_call_response_headers_hook(
        self,
        data: Json,
        user_api_key_dict: Any,
        response: Any,
        request_headers: Any = None,
        litellm_call_info: Any = None,
    ) -> dict[str, str] | None:
        call = self._call(data)
        if response is None or not (call and (attempt := call.attempt)):
            return None
        sealed = None
        is_cache_hit = bool(getattr(attempt.record(), "caching_details", None))
        if attempt.answered and not attempt.is_stream:
            self._end(data, is_reported=True)
            sealed = await self._complete(attempt, attempt.answered, cost_of(response))
        elif is_cache_hit or not attempt.is_stream:
            self._end(data)
        else:
            sealed = await self._seal(attempt, is_waiting=True)
        return {ENVELOPE_HEADER: sealed["envelope"]} if sealed else None

    async def async_post_call_streaming_iterator_hook(
        self, user_api_key_dict: Any, response: Any, request_data: Json
    ) -> AsyncGenerator[Any, None]:
        """Tells of a stream's first chunk, after passing it on. A provider's headers are no sign that it answers."""
        is_first = True
        try:
            async for chunk in response:
                yield chunk
                if is_first and (call := self._call(request_data)) and call.attempt:
                    await self._seal(call.attempt, is_waiting=False)
                is_first = False
        except asyncio.CancelledError:
            # No other hook tells of a hang-up between the headers and the first chunk.
            if is_first:
                self.sidecar.in_background(self._hang_up(request_data))
            raise

    async def async_log_success_event(self, kwargs: Json, response_obj: Any, start_time: Any, end_time: Any) -> None:
        """Completes a stream, now that its cost is known."""
        request = kwargs["litellm_params"]
        call = self._call(request)
        if call and (attempt := call.attempt) and attempt.is_stream:
            if kwargs.get("cache_hit"):
                self._end(request)
            elif metadata_of(request).get("client_disconnected"):
                await self._hang_up(request)
            else:
                self._end(request, is_reported=True)
                first_token = kwargs["completion_start_time"].timestamp()
                self.sidecar.in_background(self._complete(attempt, first_token, kwargs.get("response_cost")))

    def _id(self, request: Request) -> str:
        metadata = metadata_of(request)
        # A mirrored request copies the metadata of the real one.
        return "" if metadata.get("is_silent_experiment") else str(metadata.get(CALL_ID, ""))

    def _call(self, request: Request) -> Call | None:
        return self.calls.get(self._id(request))

    def _end(self, request: Request, is_reported: bool = False) -> None:
        call = self.calls.pop(self._id(request), None)
        # A deployment with no arm can serve a request of a learned group.
        if call and not (is_reported and call.attempt and call.attempt.decision):
            self._move_on(call, None)

    def _finish_unreported(self, call_id: str) -> None:
        """Runs once a request's handler has ended. Some endpoints, such as moderations, skip the headers hook."""
        call = self.calls.get(call_id)
        # A stream is logged after its handler has ended.
        if not call or ((attempt := call.attempt) and attempt.is_stream):
            return
        del self.calls[call_id]
        if attempt and attempt.decision and attempt.answered:
            self.sidecar.in_background(self._complete(attempt, attempt.answered, cost_of(attempt.response)))
        else:
            self._move_on(call, None)

    async def _decide(self, group: str, offer: list[Json], request: Request) -> Decision | None:
        answer = await self.sidecar.call("decide", {"key": group, "arms": offer, **session_of(request)})
        if not answer:
            return None
        offered = {arm["name"] for arm in offer}
        if off := (self.off.pop(group, set()) | offered).difference(answer["ranking"]):
            self.off[group] = off
        return Decision(answer["ticket"], answer["ranking"])

    async def _seal(self, attempt: Attempt, is_waiting: bool) -> Json | None:
        if not attempt.decision:
            return None
        body = {"ticket": attempt.decision.ticket, "arm": attempt.arm, "waiting": is_waiting}
        return await self.sidecar.call("envelope", body)

    def _move_on(self, call: Call, decision: Decision | None) -> None:
        """The sidecar expects a call after a decision or a failure, and would take one never made for a stall."""
        left, call.current = call.current, decision
        if left and left is not decision:
            # A report about an arm ends the wait for all that are ranked before it.
            report = left.next_attempt(left.ranking[-1]) | {"status": CLIENT_CLOSED}
            self.sidecar.in_background(self.sidecar.call("failure", report))

    async def _hang_up(self, request: Request) -> None:
        await self._fail(request, None, has_hung_up=True)
        self._end(request)

    async def _fail(self, request: Request, error: Exception | None, has_hung_up: bool = False) -> None:
        """Waits for the sidecar, so that it hears of a request's attempts in their order."""
        call = self._call(request)
        if not (call and (attempt := call.attempt)) or attempt.answered:
            return
        # Several hooks can tell of one failure.
        call.attempt = None
        if not (attempt.decision and attempt.arm):
            return
        report = attempt.decision.next_attempt(attempt.arm)
        attempt.decision.failed.append(attempt.arm)
        if has_hung_up or is_hang_up(error) or has_caller_timed_out(attempt):
            await self.sidecar.call("abandon", report)
        else:
            await self.sidecar.call("failure", report | fault_of(attempt, error))

    async def _complete(self, attempt: Attempt, answered: float, cost_usd: float | None) -> Json | None:
        if not attempt.decision:
            return None
        latency_ms = max(answered - attempt.started, 0) * 1000
        report = {"ticket": attempt.decision.ticket, "arm": attempt.arm, "latency_ms": latency_ms}
        if cost_usd or attempt.is_free:
            report["cost_usd"] = cost_usd or 0
        return await self.sidecar.call("completion", report)


handler = Pointsman()
