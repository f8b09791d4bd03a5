"""One call of one deployment, and whose fault it is if that fails."""

import time
import weakref
from dataclasses import dataclass, field
from typing import Any, Self

import openai
from litellm.exceptions import ContentPolicyViolationError, ContextWindowExceededError

from pointsman.decision import Decision
from pointsman.faults import CLIENT_CLOSED, NOBODYS, Fault, retry_after_s
from pointsman.litellm.deployments import Deployment
from pointsman.litellm.request import Request, has_sendable_headers

TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


@dataclass
class Attempt:
    decision: Decision
    arm: str
    deployment_id: str
    is_stream: bool
    is_free: bool
    is_sendable: bool
    has_token_limit: bool
    record: weakref.ref[Any]  # LiteLLM's logging object, which holds the whole prompt
    started: float = field(default_factory=time.time)
    has_first_token: bool = False
    answered: float | None = None
    response: Any = None  # LiteLLM adds the cost only after the hook that hands it over

    @classmethod
    def begun(cls, decision: Decision, arm: str, deployment: Deployment, request: Request) -> Self:
        return cls(
            decision,
            arm,
            deployment.id,
            is_stream=bool(request.get("stream")),
            is_free=deployment.is_free,
            is_sendable=has_sendable_headers(request),
            has_token_limit=any(request.get(name) for name in TOKEN_LIMITS),
            record=weakref.ref(request["litellm_logging_obj"]),
        )

    @property
    def is_cache_hit(self) -> bool:
        return bool(getattr(self.record(), "caching_details", None))

    def fault_of(self, error: Exception | None) -> Fault:
        # LiteLLM answers 500 to some requests that it cannot even translate for the provider.
        sent = getattr(self.record(), "model_call_details", {}).get("api_call_start_time")
        is_unsent = not self.is_sendable or sent is None or sent.timestamp() < self.started
        if is_unsent or isinstance(error, ContextWindowExceededError | ContentPolicyViolationError):
            return NOBODYS
        # The proxy's own timeout has the status 408, which would be mistaken for a bad request.
        if error is None or isinstance(error, openai.APITimeoutError):
            return Fault()
        status = (Fault.of(error) or Fault()).status
        return Fault(status, retry_after_s(getattr(error, "litellm_response_headers", None)))


def is_hang_up(error: Exception | None) -> bool:
    return getattr(error, "status_code", None) == CLIENT_CLOSED


def cost_of(response: Any) -> Any:
    return getattr(response, "_hidden_params", {}).get("response_cost")
