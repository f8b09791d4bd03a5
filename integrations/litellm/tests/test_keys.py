"""The key under which a request is learned."""

from servers import eventually
from support import GROUPS, STRICT_GROUPS, bearing, claims, ranking, served_by, turn_off

GROUPS.update(
    {
        "tasks": {
            "a": {"model": "custom_openai/made-up", "model_info": {"pointsman_key": "{group}/{metadata.task}"}},
            "b": {"model": "custom_openai/made-up"},
        },
        "mistyped": {"a": {"model_info": {"pointsman_key": "{grope}/x"}}},
        "wild/*": {"a": {"model": "openai/*"}},
    }
)
STRICT_GROUPS.update(
    {
        "model_name_red_1234": {"a": {"model_info": {"team_id": "red", "team_public_model_name": "teamwork"}}},
        "model_name_red_5678": {"b": {"model_info": {"team_id": "red", "team_public_model_name": "teamwork"}}},
    }
)


def test_pointsman_key_makes_a_key_of_the_requests_metadata(rig):
    def key(**metadata):
        return claims(rig.chat("tasks", metadata=metadata))["key"]

    assert key(task="code") == "tasks/code"
    assert key(task="a/b@c") == "tasks/a%2Fb%40c"
    assert key() == key(task="") == key(task={"not": "text"}) == key(task="x" * 65) == "tasks"


def test_pointsman_key_reads_the_metadata_of_other_endpoints(rig):
    body = {"model": "tasks", "input": "hi", "metadata": {"task": "prose"}}
    assert claims(rig.proxy.http.post("/v1/responses", json=body))["key"] == "tasks/prose"


def test_a_groups_controls_hold_for_its_keys(rig):
    turn_off(rig, "tasks", "a")
    eventually(lambda: ranking(rig, "tasks") == ["b"])
    assert served_by(rig, "tasks", 10, metadata={"task": "new"}) == {"b": 10}


def test_a_mistyped_pointsman_key_is_logged_and_ignored(rig):
    assert claims(rig.chat("mistyped"))["key"] == "mistyped"
    assert "the pointsman_key '{grope}/x' of mistyped is ignored" in rig.proxy.log()


def test_a_wildcard_learns_under_the_model_asked_for(rig):
    assert [claims(rig.chat(model))["key"] for model in ("wild/one", "wild/two")] == ["wild/one", "wild/two"]


def test_a_teams_group_learns_under_its_public_name(strict):
    responses = [strict.chat("teamwork", headers=bearing("sk-team-red")) for _ in range(20)]
    assert {claims(response)["key"] for response in responses} == {"teamwork"}
