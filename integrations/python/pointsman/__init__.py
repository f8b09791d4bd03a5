"""A client for `learner sidecar`, and as `pointsman.handler` the callback that routes a LiteLLM proxy through it."""

from pointsman.async_client import AsyncClient
from pointsman.client import Client
from pointsman.decision import Arm, Decision, Routed
from pointsman.errors import AllArmsOff, ProviderError, Refused, SidecarDown
from pointsman.faults import Fault

__all__ = [
    "AllArmsOff",
    "Arm",
    "AsyncClient",
    "Client",
    "Decision",
    "Fault",
    "ProviderError",
    "Refused",
    "Routed",
    "SidecarDown",
]


def __getattr__(name: str) -> object:
    """Imports LiteLLM only for those who ask for its callback."""
    if name != "handler":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from pointsman.litellm import handler

    return handler
