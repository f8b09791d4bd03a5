"""Narrows a group's deployments to the one to call.

LiteLLM applies `order`, tags, regions and context windows only after its filter hook, and could reject a single pick.
So deployments that those rules treat alike form a class, and the best one of each class is kept. LiteLLM then chooses
the same class as it would have without the filter.
"""

import asyncio
from collections.abc import Callable, Hashable
from typing import Any

import litellm

from pointsman.decision import Decision, lot
from pointsman.litellm.deployments import Deployment, shuffle_weights
from pointsman.litellm.request import Request, metadata_of


def narrow(
    deployments: list[Deployment],
    decision: Decision,
    request: Request,
    prompt_tokens: int,
    setbacks: Callable[[Deployment], tuple[int, int]],
) -> list[Deployment]:
    """`setbacks` says how often a deployment has had no room for this request, and how often it has failed it."""
    places: dict[str | None, int] = {arm: place for place, arm in enumerate([*decision.ranking, None])}
    weights = dict(zip(deployments, shuffle_weights(deployments), strict=True))

    def preference(deployment: Deployment) -> tuple[object, ...]:
        refusals, failures = setbacks(deployment)
        return (
            prompt_tokens > deployment.max_input_tokens,
            deployment.params.get("weight") == 0,
            refusals,
            max(decision.failed.count(deployment.arm or ""), failures),
            failures,
            places[deployment.arm],
            lot(weights[deployment]),
        )

    best: dict[Hashable, Deployment] = {}
    for deployment in sorted((each for each in deployments if each.arm in places), key=preference):
        best.setdefault(_class_of(deployment, request), deployment)
    return list(best.values())


async def count_prompt_tokens(deployments: list[Deployment], messages: Any, request: Request) -> int:
    """0 where the count could change no choice, since counting is slow."""
    windows = {each.max_input_tokens for each in deployments}
    prompt = messages or request.get("input")
    tools = request.get("tools")
    # A token is at least a byte, and `ascii` is at least as long as UTF-8.
    if len(windows) == 1 or len(ascii([prompt, tools])) <= min(windows):
        return 0
    counted = {"messages": messages, "tools": tools} if messages else {"text": str(prompt)}
    try:
        return await asyncio.to_thread(litellm.token_counter, use_default_image_token_count=True, **counted)
    except Exception:  # It raises many kinds on a malformed prompt, which is the provider's to refuse.
        return 0


def _class_of(deployment: Deployment, request: Request) -> Hashable:
    region = request.get("allowed_model_region")
    is_in_region = region is None or deployment.params.get("region_name") == region
    patterns = tuple(deployment.params.get("tag_regex") or ())
    return deployment.order, is_in_region, patterns, _tag_class_of(deployment, request)


def _tag_class_of(deployment: Deployment, request: Request) -> Hashable:
    tags = deployment.params.get("tags") or ()
    if not tags:
        return frozenset(), False
    metadata = metadata_of(request)
    lists = (metadata.get(name) for name in ("tags", "inherited_tags"))
    asked = {str(tag) for listed in lists if isinstance(listed, list | tuple) for tag in listed}
    # A request's tag can have a prefix, such as the `!` that rules a tag out.
    matched = frozenset(each for each in asked if any(each.endswith(str(tag)) for tag in tags))
    # The tag `default` matters only to a request that the deployment does not match.
    return matched, "default" in tags and not (asked and asked.issubset(tags))
