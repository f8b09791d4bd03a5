"""Where requests go."""

import pytest
from servers import eventually, set_control
from support import (
    GROUPS,
    ONE,
    STRICT_GROUPS,
    TWO,
    bearing,
    behave,
    claims,
    drive_until,
    events,
    rank,
    ranking,
    served_by,
    turn_off,
)

GROUPS.update(
    {
        "settle": {"best": {}, "fair": {}, "poor": {}},
        "banned": {"a": {"order": 1}, "b": {"order": 2}},
        "closed": ONE,
        "talk": {arm: {} for arm in "abcd"},
        "described": {
            "a": {"weight": 3},
            "twin": {"weight": 2, "model_info": {"pointsman_arm": "a"}},
            "b": {"model": "openrouter/openai/Made-Up", "weight": 1},
            "c": {"model_info": {"pointsman_model": "vendor/other"}},
        },
        "ranked": {"a": {"order": 1}, "zero": {"order": 1, "weight": 0}, "later": {"order": 2}},
        "obeyed": TWO,
        "canary": {"old": {"weight": 95}, "new": {"model": "openai/new", "weight": 5}},
        "capped": {"old": {"weight": 95}, "new": {"weight": 5}},
        "split": {"a": {"rpm": 9000}, "twin": {"rpm": 1000, "model_info": {"pointsman_arm": "a"}}},
        "named": {"a": {"model_info": {"id": "named-by-id"}}, "b": {}},
    }
)
STRICT_GROUPS.update(
    {
        "defied": TWO,
        "sticky": {"a": {"model_info": {"id": "sticky-a"}}, "b": {}},
    }
)


def test_traffic_settles_on_the_best_leaves_it_when_it_fails_and_comes_back(rig):
    behave(rig, "settle-fair", failure_rate=0.3)
    behave(rig, "settle-poor", failure_rate=0.6)
    drive_until(rig, "settle", lambda share: share["best"] >= 0.9)
    behave(rig, "settle-best", failure_rate=1)
    drive_until(rig, "settle", lambda share: share["best"] <= 0.05)
    behave(rig, "settle-best")
    drive_until(rig, "settle", lambda share: share["best"] >= 0.9)


def test_order_and_a_weight_of_zero_outrank_the_learner(rig):
    rank(rig, "ranked", ["zero", "later", "a"])
    assert all("ranked-a" in rig.chat("ranked").text for _ in range(10))

    behave(rig, "ranked-a", failure_rate=1)
    response = rig.chat("ranked")
    assert "ranked-later" in response.text
    assert "later" in [event["arm"] for event in events(rig, response, rig.providers.hits["ranked-a"] - 9)]


@pytest.mark.parametrize("carrier", ["header", "metadata"])
def test_a_session_stays_on_its_arm(rig, carrier):
    def arm(session):
        if carrier == "header":
            return claims(rig.chat("talk", headers={"x-litellm-session-id": session}))["arm"]
        return claims(rig.chat("talk", metadata={"session_id": session * 300}))["arm"]

    first = {session: arm(session) for session in ("s1", "s2", "s3")}
    assert all(arm(session) == first[session] for session in first for _ in range(8))


def test_an_arm_that_is_off_gets_no_request_and_no_retry(rig):
    turn_off(rig, "banned", "a")
    eventually(lambda: "banned-b" in rig.chat("banned").text)
    before = rig.providers.hits["banned-a"]
    behave(rig, "banned-b", failure_rate=1)
    assert rig.chat("banned").status_code == 500
    assert rig.providers.hits["banned-a"] == before


def test_a_group_whose_arms_are_all_off_fails_and_says_why(rig):
    turn_off(rig, "closed", "a")
    eventually(lambda: rig.chat("closed").is_error)
    before, response = rig.providers.hits["closed-a"], rig.chat("closed")
    assert response.status_code == 503
    assert "every available arm of closed is off" in response.text
    assert rig.providers.hits["closed-a"] == before
    assert "plain-a" in rig.chat("closed", fallbacks=["plain"]).text
    turn_off(rig, "closed", "a", is_off=None)
    eventually(lambda: rig.chat("closed").is_success)


def test_the_learners_favourite_gets_the_traffic(rig):
    for order in (["a", "b"], ["b", "a"]):
        rank(rig, "obeyed", order)
        assert served_by(rig, "obeyed", 20)[order[0]] >= 18


def test_the_control_group_goes_by_litellms_weights(rig):
    set_control(rig.learner, "described", control_share=1)
    eventually(lambda: events(rig, rig.chat("described"), 1)[0]["choice"] == "control")
    assert {claims(rig.chat("described"))["arm"] for _ in range(100)} == {"a", "b"}


def test_a_canary_of_another_model_keeps_its_weight_until_there_are_ratings(rig):
    rank(rig, "canary", ["new", "old"])
    assert served_by(rig, "canary", 100)["new"] <= 20


def test_a_canary_of_the_same_model_is_held_by_max_share(rig):
    set_control(rig.learner, "capped", arm="new", max_share=0.05)
    rank(rig, "capped", ["old", "new"])
    for arm, alpha in (("new", 990), ("old", 500)):
        reset = {"key": "capped", "arm": arm, "prior": {"alpha": alpha, "beta": 1000 - alpha}}
        rig.learner.http.post("/policy/admin/reset", json=reset).raise_for_status()
    eventually(lambda: ranking(rig, "capped")[0] == "new")
    assert 1 <= served_by(rig, "capped", 100)["new"] <= 10


def test_deployments_that_share_an_arm_keep_their_split(rig):
    assert 1 <= served_by(rig, "split", 150)["twin"] <= 35


def test_a_request_that_names_a_deployment_is_learned_from_and_obeys_off(rig):
    assert claims(rig.chat("named-by-id")).items() >= {"key": "named", "arm": "a"}.items()
    turn_off(rig, "named", "a")
    eventually(lambda: rig.chat("named-by-id").is_error)
    before = rig.providers.hits["named-a"]
    for stream in (False, True):
        response = rig.chat("named-by-id", stream=stream)
        assert response.status_code == 503
        assert "is off" in response.text
    assert rig.providers.hits["named-a"] == before


def test_a_router_that_does_not_obey_is_logged_and_still_calls_no_arm_that_is_off(strict):
    rank(strict, "defied", ["a", "b"])
    eventually(lambda: "defied-b" in strict.chat("defied").text)
    assert strict.proxy.log().count("LiteLLM does not obey the ranking for defied") == 1
    turn_off(strict, "defied", "b")
    eventually(lambda: ranking(strict, "defied") == ["a"])
    before = strict.providers.hits["defied-b"]
    for _ in range(10):
        strict.chat("defied")
    assert strict.providers.hits["defied-b"] == before


def test_litellms_own_affinity_outranks_the_learner(strict):
    rank(strict, "sticky", ["a", "b"])
    assert served_by(strict, "sticky", 1, headers=bearing("sk-user-ann")) == {"a": 1}
    rank(strict, "sticky", ["b", "a"])
    assert served_by(strict, "sticky", 5, headers=bearing("sk-user-ann")) == {"a": 5}
    assert served_by(strict, "sticky", 1, headers=bearing("sk-user-bob")) == {"b": 1}
