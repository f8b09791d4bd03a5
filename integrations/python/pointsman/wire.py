"""The sidecar's calls and answers, with no I/O. A report also notes in its decision what the sidecar now awaits."""

import json
import time
from dataclasses import asdict, dataclass
from typing import Any

from pointsman.decision import Arm, Arms, Decision
from pointsman.errors import AllArmsOff, Refused, SidecarDown
from pointsman.faults import NOBODYS, Fault

Json = dict[str, Any]

MAX_ATTEMPTS = 64
ANSWER_FIELDS = {
    "decide": {"decision_id", "ranking", "choice", "ticket"},
    "completion": {"envelope"},
    "envelope": {"envelope"},
}
# Refusals of a single call. Any other error counts as an outage.
REFUSALS = (
    "bad_envelope",
    "bad_ticket",
    "conflict",
    "envelope_expired",
    "invalid",
    "no_arms",
    "overloaded",
    "rater_limit",
    "store_unavailable",
    "too_large",
    "unknown_decision",
)


@dataclass(frozen=True)
class Message:
    name: str
    fields: Json

    def body(self) -> bytes:
        return json.dumps(self.fields).encode()

    def read_answer(self, status: int, body: bytes) -> Json:
        try:
            answer = json.loads(body)
        except ValueError:
            answer = None
        if isinstance(answer, dict):
            if status in (200, 202) and answer.keys() >= ANSWER_FIELDS.get(self.name, set()):
                return answer
            if (reason := answer.get("reason")) in REFUSALS:
                raise (AllArmsOff if reason == "no_arms" else Refused)(str(reason), str(answer.get("detail")))
        raise SidecarDown(f"status {status}; check POINTSMAN_SIDECAR_URL and GATEWAY_API_TOKEN")


PROBE = Message("envelope", {"ticket": "-"})
"""A call that changes nothing. If its ticket is refused, the sidecar is up and accepts the token."""


def offer(arms: Arms) -> list[Arm]:
    if isinstance(arms, str):
        raise TypeError("`arms` must be a list of names or of `Arm`, not one string")
    offered = [Arm(arm) if isinstance(arm, str) else arm for arm in arms]
    if not offered:
        raise ValueError("`arms` must hold at least one arm")
    return offered


def decide(key: str, arms: list[Arm], session: str | None, decision_id: str | None) -> Message:
    described = [_given(**asdict(arm)) for arm in arms]
    return Message("decide", _given(key=key, arms=described, session=session, decision_id=decision_id))


def failure(decision: Decision, arm: str, fault: Fault) -> Message | None:
    later = decision.ranking[decision.ranking.index(arm) + 1 :]
    decision.awaited = later[0] if later and not fault.is_callers else None
    decision.failed.append(arm)
    return _report("failure", decision, arm, attempt=_attempt(decision), **asdict(fault))


def abandonment(decision: Decision, arm: str) -> Message | None:
    decision.awaited = None
    decision.failed.append(arm)
    return _report("abandon", decision, arm, attempt=_attempt(decision))


def release(decision: Decision) -> Message | None:
    arm, decision.awaited = decision.awaited, None
    return _report("failure", decision, arm, attempt=MAX_ATTEMPTS, status=NOBODYS.status) if arm else None


def completion(
    decision: Decision, arm: str, latency_ms: float | None, cost_usd: float | None, quality: float | None
) -> Message | None:
    decision.awaited = None
    return _report("completion", decision, arm, latency_ms=latency_ms, cost_usd=cost_usd, quality=quality)


def seal(decision: Decision, arm: str, is_waiting: bool) -> Message | None:
    if not is_waiting:
        decision.awaited = None
    return _report("envelope", decision, arm, waiting=is_waiting)


def feedback(
    envelope: str | None, decision_id: str | None, rating: float | None, revision: int | None, rater: str | None
) -> Message:
    revision = time.time_ns() // 1_000_000 if revision is None else revision
    about = _given(envelope=envelope, decision_id=decision_id, rater=rater)
    return Message("feedback", {**about, "rating": rating, "revision": revision})


def _attempt(decision: Decision) -> int:
    return min(len(decision.failed), MAX_ATTEMPTS)


def _report(name: str, decision: Decision, arm: str, **fields: object) -> Message | None:
    return Message(name, _given(ticket=decision.ticket, arm=arm, **fields)) if decision.ticket else None


def _given(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
