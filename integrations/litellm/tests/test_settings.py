"""How deployments' settings are read, outside any proxy."""

import os

from pointsman import Arm
from rig import OFFLINE, config

os.environ.update(OFFLINE)

from pointsman.litellm.deployments import Deployment, offer_of  # noqa: E402
from pointsman.litellm.keys import MAX_KEYS_OF_A_GROUP, Keys  # noqa: E402


def deployments(arms: dict[str, dict]) -> list[Deployment]:
    return [Deployment.listed(entry) for entry in config({"chat": arms}, 0, "")["model_list"]]


def test_arms_are_offered_with_their_models_and_weights():
    arms = {
        "a": {"weight": 3},
        "twin": {"weight": 2, "model_info": {"pointsman_arm": "a"}},
        "b": {"model": "openrouter/openai/Made-Up", "weight": 1},
        "c": {"model_info": {"pointsman_model": "vendor/other"}},
    }
    assert offer_of(deployments(arms)) == [Arm("a", "made-up", 5), Arm("b", "made-up", 1), Arm("c", "vendor/other", 0)]


def test_a_context_window_comes_from_the_settings_or_the_price_list():
    arms = {"a": {"model_info": {"max_input_tokens": 9}}, "b": {"model": "openai/gpt-4o-mini"}, "c": {}}
    assert [each.max_input_tokens for each in deployments(arms)] == [9, 128_000, float("inf")]


def test_clients_cannot_make_keys_without_bound():
    keys, group = Keys(), deployments({"a": {"model_info": {"pointsman_key": "{group}/{metadata.task}"}}})
    made = [keys.of(group, {"metadata": {"task": task}}) for task in [*range(MAX_KEYS_OF_A_GROUP + 1), 0]]
    assert made[-3:] == [f"chat/{MAX_KEYS_OF_A_GROUP - 1}", "chat", "chat/0"]
