"""Reads the settings of LiteLLM's deployments."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import litellm

from pointsman.decision import Arm
from pointsman.litellm.request import Request, metadata_of

PRICES = ("input_cost_per_token", "output_cost_per_token")
# How LiteLLM derives `max_parallel_requests` from `tpm`.
REQUESTS_PER_1000_TOKENS = 6


@dataclass(frozen=True, eq=False)
class Deployment:
    model_name: str
    params: Mapping[str, Any]
    info: Mapping[str, Any]

    @classmethod
    def listed(cls, entry: Mapping[str, Any]) -> Self:
        return cls(entry["model_name"], entry["litellm_params"], entry.get("model_info") or {})

    @classmethod
    def called(cls, request: Request) -> Self:
        """The one whose settings the router has merged into a request."""
        metadata = metadata_of(request)
        info = request.get("model_info") or metadata.get("model_info") or {}
        return cls(metadata.get("deployment_model_name", ""), request, info)

    @property
    def id(self) -> str:
        return str(self.info.get("id"))

    @property
    def arm(self) -> str | None:
        arm = self.info.get("pointsman_arm")
        return None if arm is None else str(arm)

    @property
    def group(self) -> str:
        """A team's deployments have generated names."""
        return str(self.info.get("team_public_model_name") or self.model_name)

    @property
    def model(self) -> str:
        """Without its provider's prefixes, so that two providers of one model agree."""
        return str(self.info.get("pointsman_model") or self._base_model.rpartition("/")[2].lower())

    @property
    def order(self) -> object:
        return self.info.get("order") if self.params.get("order") is None else self.params["order"]

    @property
    def is_free(self) -> bool:
        """LiteLLM gives a cost of 0 to a model that it has no price for too, so only the settings can tell."""
        return all(self.params.get(price, self.info.get(price)) == 0 for price in PRICES)

    @property
    def max_parallel_requests(self) -> float:
        for name in ("max_parallel_requests", "rpm"):
            if self.params.get(name):
                return float(self.params[name])
        tpm = self.params.get("tpm")
        return max(float(tpm) * REQUESTS_PER_1000_TOKENS // 1000, 1) if tpm else float("inf")

    @property
    def max_input_tokens(self) -> float:
        return float(self.info.get("max_input_tokens") or _listed_max_input_tokens(self._base_model) or "inf")

    @property
    def _base_model(self) -> str:
        return str(self.info.get("base_model") or self.params.get("base_model") or self.params.get("model"))


def shuffle_weights(deployments: list[Deployment]) -> list[float]:
    """The weights by which LiteLLM would pick among them by itself."""
    for name in ("weight", "rpm", "tpm"):
        if any(weights := [float(each.params.get(name) or 0) for each in deployments]):
            return weights
    return [float(each.params.get("weight") != 0) for each in deployments]


def offer_of(deployments: list[Deployment]) -> list[Arm]:
    """An arm that several deployments share has their weights added up."""
    offer: dict[str, Arm] = {}
    for deployment, weight in zip(deployments, shuffle_weights(deployments), strict=True):
        if (name := deployment.arm) is not None:
            arm = offer.get(name) or Arm(name, deployment.model, 0)
            offer[name] = replace(arm, weight=arm.weight + weight)
    return list(offer.values())


@lru_cache(maxsize=4096)
def _listed_max_input_tokens(model: str) -> int | None:
    """From LiteLLM's price list. Its `get_model_info` would call some providers, and block the event loop."""
    for name in (model, model.partition("/")[2]):
        with suppress(KeyError, TypeError, ValueError):
            return int(litellm.model_cost[name]["max_input_tokens"])
    return None
