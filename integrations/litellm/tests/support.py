"""What the tests share. Each test has model groups of its own, which its file adds to a proxy's as it is imported."""

import base64
import json
from collections import Counter

import pytest
from providers import Behaviour
from rig import Groups, Rig, question
from servers import decision_events, eventually, key_pulls, set_control

ENVELOPE = "x-pointsman-envelope"
ONE, TWO = {"a": {}}, {"a": {}, "b": {}}
# Arm `a` is always tried first.
IN_ORDER = {"a": {"order": 1}, "b": {"order": 2}}
# Long enough for the sidecar to miss an answer from an arm that answers at once.
OVERDUE_S = 2
FREE = {"input_cost_per_token": 0, "output_cost_per_token": 0}
STREAMED = {
    "chat": {"messages": question("")["messages"]},
    "completions": {"prompt": "hi"},
    "messages": {"messages": question("")["messages"], "max_tokens": 9},
    "responses": {"input": "hi"},
}
GROUPS: Groups = {"unpriced": ONE, "plain": ONE}
STRICT_GROUPS: Groups = {"unpriced": ONE}


def behave(rig: Rig, provider: str, **behaviour) -> None:
    rig.providers.behaviour[provider] = Behaviour(**behaviour)


def pulls(rig: Rig, key: str) -> dict[str, int]:
    return key_pulls(rig.learner, key)


def streamed(endpoint: str, group: str) -> dict:
    path = "chat/completions" if endpoint == "chat" else endpoint
    return {"url": f"/v1/{path}", "json": {"model": group, "stream": True, **STREAMED[endpoint]}}


def turn_off(rig: Rig, group: str, arm: str, is_off: bool | None = True) -> None:
    set_control(rig.learner, group, arm=arm, off=is_off)


def claims(response) -> dict:
    return json.loads(base64.urlsafe_b64decode(response.headers[ENVELOPE].split(".")[1] + "=="))


def events(rig: Rig, response, count: int) -> list[dict]:
    return decision_events(rig.learner, claims(response)["decision_id"], count)


def settled_pulls(rig: Rig, group: str) -> dict[str, int]:
    """Rewards keep their order, so all earlier ones have arrived once that of a new stream has."""
    events(rig, rig.chat("unpriced", stream=True), 1)
    return pulls(rig, group)


def ranking(rig: Rig, group: str) -> list[str]:
    """The order in which the sidecar would have the arms tried now. Asking leaves no call under way."""
    decided = rig.sidecar.http.post("/v1/decide", json={"key": group, "arms": list(rig.groups[group])}).json()
    report = {"ticket": decided["ticket"], "arm": decided["arm"], "attempt": 1, "status": 499}
    rig.sidecar.http.post("/v1/failure", json=report).raise_for_status()
    return decided["ranking"]


def rank(rig: Rig, group: str, order: list[str]) -> None:
    """Makes the learner sure of this order, and shows the sidecar that every arm answers at once."""
    for arm in order:
        ticket = rig.sidecar.http.post("/v1/decide", json={"key": group, "arms": [arm]}).json()["ticket"]
        rig.sidecar.http.post("/v1/completion", json={"ticket": ticket, "latency_ms": 1}).raise_for_status()
    eventually(lambda: len(pulls(rig, group)) == len(order))
    for place, arm in enumerate(order):
        prior = {"alpha": 990 - 400 * place, "beta": 10 + 400 * place}
        rig.learner.http.post("/policy/admin/reset", json={"key": group, "arm": arm, "prior": prior}).raise_for_status()
    eventually(lambda: all(ranking(rig, group) == order for _ in range(20)))


def facts(rig: Rig, group: str) -> dict[str, dict]:
    """The report of each arm, once all that was sent has arrived."""
    settled_pulls(rig, group)
    return rig.learner.http.get("/policy/report").json()["keys"].get(group, {"arms": {}})["arms"]


def drive_until(rig: Rig, group: str, is_wanted) -> None:
    """Sends rounds of requests until one has the wanted shares of the attempts."""
    for _ in range(500):
        before = Counter(rig.providers.hits)
        for _ in range(30):
            rig.chat(group)
        hits = rig.providers.hits - before
        if is_wanted({arm: hits[f"{group}-{arm}"] / hits.total() for arm in rig.groups[group]}):
            return
    pytest.fail(f"the last round went to {hits}")


def served_by(rig: Rig, group: str, count: int, **fields) -> Counter[str]:
    """How many of that many requests each arm's provider answers."""
    answers = (rig.chat(group, **fields).raise_for_status().json() for _ in range(count))
    return Counter(answer["choices"][0]["message"]["content"].removeprefix(f"{group}-") for answer in answers)


def bearing(api_key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {api_key}"}
