"""Takes Schemathesis past the clock and the signatures, and holds the parsers to the schemas."""

from __future__ import annotations

import time
from typing import Any

import requests
import schemathesis
from schemathesis import Case, CheckContext, HookContext, Response

MAX_NAME_BYTES = 256
# Refusals that depend on what the learner holds, or on how fields or items go together.
BEYOND_THE_SCHEMA = (
    "retag",
    "ts1 key",
    "is a control of",
    "name a control",
    "`min_share` of",
    "would add up",
    "offer each arm once",
)


@schemathesis.hook
def before_call(context: HookContext, case: Case[Any], kwargs: dict[str, Any]) -> None:
    """Makes most valid requests acceptable too, or all would stop at the first check."""
    if not is_valid(case) or not isinstance(case.body, dict):
        return
    body: dict[str, Any] = case.body
    for event in [body, *body.get("events", [])]:
        if isinstance(event, dict) and event.get("decision_at_ms", 1) % 4 != 1:
            event["decision_at_ms"] = time.time_ns() // 1_000_000
    if body.get("ticket") or body.get("envelope"):
        sign(case, body)


def sign(case: Case[Any], body: dict[str, Any]) -> None:
    def post(path: str, **json: Any) -> Any:
        url = f"{case.operation.schema.get_base_url().rstrip('/')}{path}"
        return requests.post(url, json=json, timeout=60).json()

    arm = body.get("arm", "small")
    ticket = post("/v1/decide", key="chat", arms=[arm if fits(arm) else "small"])["ticket"]
    body.update({"ticket": ticket} if "ticket" in body else post("/v1/envelope", ticket=ticket))


@schemathesis.check
def parser_agrees_with_schema(context: CheckContext, response: Response, case: Case[Any]) -> None:
    """What the schema allows is not `invalid`, and what it forbids is, also inside a batch."""
    # Bodies are read as JSON under any content type, so that `curl -d` works.
    if case.method != "POST" or response.request.headers.get("Content-Type") != "application/json":
        return
    answer = response.json()
    faults = [item["detail"] for item in answer.get("results", [answer]) if item.get("reason") == "invalid"]
    if is_valid(case) and fits(case.body):
        faults = [fault for fault in faults if not any(words in fault for words in BEYOND_THE_SCHEMA)]
        assert not faults, f"valid by the schema, but refused: {faults}"
    elif not is_valid(case) and "results" in answer:
        assert faults, "invalid by the schema, but every event was read"


def is_valid(case: Case[Any]) -> bool:
    return case.meta is not None and case.meta.generation.mode.is_positive


def fits(value: Any) -> bool:
    """Whether all its text is short enough. A schema counts characters, and the servers count bytes."""
    if isinstance(value, dict):
        return all(fits(item) for name, item in value.items() if name not in ("ticket", "envelope"))
    if isinstance(value, list):
        return all(map(fits, value))
    return not isinstance(value, str) or len(value.encode()) <= MAX_NAME_BYTES
