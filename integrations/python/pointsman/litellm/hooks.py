"""The hooks of LiteLLM's `CustomLogger`, each passed on to the call that it is about."""

import asyncio
import string
import time
from collections.abc import AsyncGenerator
from typing import Any
from urllib.parse import quote

import litellm
import openai
from litellm.integrations.custom_logger import CustomLogger

from pointsman.async_client import AsyncClient
from pointsman.litellm.attempts import cost_of, is_hang_up
from pointsman.litellm.call import Call
from pointsman.litellm.calls import Calls
from pointsman.litellm.complaints import complain
from pointsman.litellm.deployments import Deployment
from pointsman.litellm.identity import name_rater, rater_of
from pointsman.litellm.keys import Keys
from pointsman.litellm.output import is_preamble
from pointsman.litellm.request import Request, metadata_of
from pointsman.wire import Json

FEEDBACK_ROUTE = "/v1/feedback"
HEADERS = ("x-pointsman-arm", "x-pointsman-decision-id", "x-pointsman-envelope")


class Filter(CustomLogger):
    """Separate from `Handler`, so that it can be registered after LiteLLM's filters for budgets and affinity."""

    def __init__(self, calls: Calls, keys: Keys) -> None:
        super().__init__()
        self._calls = calls
        self._keys = keys

    async def async_filter_deployments(
        self,
        model: str,
        healthy_deployments: list[Json],
        messages: Any,
        request_kwargs: Json | None = None,
        parent_otel_span: Any = None,
    ) -> list[Json]:
        request = request_kwargs or {}
        if not (call := self._calls.find(request)):
            return healthy_deployments
        await call.start_over(request)
        entries = {Deployment.listed(entry): entry for entry in healthy_deployments}
        deployments = list(entries)
        if all(each.arm is None for each in deployments):
            call.release()
            return healthy_deployments
        await call.pick(self._keys.of(deployments, request), deployments, messages, request)
        return [entries[each] for each in call.picks]


class Handler(CustomLogger):
    def __init__(self, client: AsyncClient) -> None:
        super().__init__()
        self.client = client
        self._calls = Calls(client)
        self._keys = Keys()
        self._filter = Filter(self._calls, self._keys)

    async def async_pre_call_hook(self, user_api_key_dict: Any, cache: Any, data: Json, call_type: Any) -> Json:
        if call_type == "pass_through_endpoint" and user_api_key_dict.request_route == FEEDBACK_ROUTE:
            name_rater(data)
            return data
        # The router adds its filters after the config's callbacks are loaded, and before the first request.
        if self._filter not in litellm.callbacks:
            litellm.callbacks.append(self._filter)
        self._calls.open(data, rater_of(user_api_key_dict))
        return data

    async def async_pre_call_deployment_hook(self, kwargs: Json, call_type: Any) -> None:
        if not (call := self._calls.find(kwargs)):
            return
        deployment = Deployment.called(kwargs)
        is_named = metadata_of(kwargs).get("model_group") == deployment.id
        is_picked = any(each.id == deployment.id for each in call.picks)
        if deployment.arm is not None and not (is_picked or is_named):
            complain(
                f"LiteLLM does not obey the ranking for {deployment.group}, so its traffic is not steered. "
                "Use the routing_strategy simple-shuffle, and a version of LiteLLM that pointsman is tested with"
            )
        await call.begin(lambda: self._keys.of([deployment], kwargs), deployment, kwargs)

    async def async_post_call_success_deployment_hook(self, request_data: Json, response: Any, call_type: Any) -> None:
        """Runs neither for a stream nor for a cache hit."""
        if (call := self._calls.find(request_data)) and call.attempt and not call.attempt.is_stream:
            call.attempt.answered, call.attempt.response = time.time(), response
            call.hold([])

    async def async_post_call_failure_deployment_hook(
        self, request_data: Request, exception: Exception, call_type: Any, fallback_depth: int | None = None
    ) -> None:
        if call := self._calls.find(request_data):
            await call.fail(exception)

    async def async_post_call_failure_hook(
        self, request_data: Json, original_exception: Exception, user_api_key_dict: Any, traceback_str: Any = None
    ) -> None:
        """The request has failed for good. Only here is a hang-up seen, or a broken stream that nothing rescued."""
        if call := self._calls.find(request_data):
            if isinstance(original_exception, openai.APIError) or is_hang_up(original_exception):
                await call.fail(original_exception)
            await call.settle()

    async def async_post_call_response_headers_hook(
        self,
        data: Json,
        user_api_key_dict: Any,
        response: Any,
        request_headers: Any = None,
        litellm_call_info: Any = None,
    ) -> dict[str, str] | None:
        call = self._calls.find(data)
        if response is None or not (call and (attempt := call.attempt)):
            return None
        if attempt.is_stream and not attempt.is_cache_hit:
            envelope = await self.client.seal(attempt.decision, attempt.arm, is_waiting=True)
        else:
            envelope = await call.settle(cost_of(response))
            if not attempt.answered:
                return None
        values = (quote(attempt.arm, safe=string.punctuation), attempt.decision.id, envelope)
        return {name: value for name, value in zip(HEADERS, values, strict=True) if value}

    async def async_post_call_streaming_iterator_hook(
        self, user_api_key_dict: Any, response: Any, request_data: Json
    ) -> AsyncGenerator[Any, None]:
        """Reports a stream's first token, after passing it on. Headers alone do not show that a provider answers."""
        call = self._calls.find(request_data)
        try:
            async for chunk in response:
                attempt = call.attempt if call else None
                if attempt and not attempt.has_first_token and not is_preamble(chunk):
                    attempt.has_first_token = True
                    yield chunk
                    await self.client.seal(attempt.decision, attempt.arm)
                else:
                    yield chunk
        except asyncio.CancelledError:
            # No other hook fires for a hang-up between the headers and the first token.
            if call and call.attempt and not call.attempt.has_first_token:
                self.client.in_background(_hang_up(call))
            raise

    async def async_log_success_event(self, kwargs: Json, response_obj: Any, start_time: Any, end_time: Any) -> None:
        """Completes a stream, now that its cost is known."""
        request = kwargs["litellm_params"]
        call = self._calls.find(request)
        if not (call and (attempt := call.attempt) and attempt.is_stream):
            return
        if metadata_of(request).get("client_disconnected"):
            await _hang_up(call)
            return
        if not kwargs.get("cache_hit"):
            attempt.answered, attempt.response = kwargs["completion_start_time"].timestamp(), response_obj
        self.client.in_background(call.settle(kwargs.get("response_cost")))


async def _hang_up(call: Call) -> None:
    await call.fail(None, has_hung_up=True)
    await call.settle()
