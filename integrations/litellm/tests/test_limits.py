"""LiteLLM's own limits and rules, which it applies after the module has narrowed the list."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from rig import Rig
from servers import eventually, set_control
from support import GROUPS, STRICT_GROUPS, bearing, behave, facts, rank, served_by

GROUPS.update(
    {
        **{
            f"full-{name}": {"a": limit, "b": {"max_parallel_requests": 99, **dict.fromkeys(limit, 99_000)}}
            for name, limit in {
                "parallel": {"max_parallel_requests": 2},
                "rpm": {"rpm": 2},
                "tpm": {"tpm": 400},
            }.items()
        },
        "labelled": {"a": {"tags": ["team"]}},
        "crowded": {**{arm: {"max_parallel_requests": 1} for arm in "abcd"}, "e": {}},
    }
)
STRICT_GROUPS.update(
    {
        "quota": {"a": {"rpm": 3}, "b": {"rpm": 9000}},
        "tagged": {"a": {"tags": ["paid"]}, "b": {"tags": ["free", "default"]}, "c": {"tags": ["free"]}},
        "windowed": {"a": {"model_info": {"max_input_tokens": 100}}, "b": {"model": "openai/large/made-up"}},
        "regional": {"a": {"region_name": "us"}, "b": {"region_name": "eu"}},
    }
)


def crowd(rig: Rig, group: str, clients: int, **fields) -> Counter[int]:
    """The statuses of requests that are all under way at once."""
    gate, providers = threading.Event(), [f"{group}-{arm}" for arm in rig.groups[group]]
    for provider in providers:
        behave(rig, provider, gate=gate)
        rig.providers.hits[provider] = 0
    with ThreadPoolExecutor(clients) as pool:
        sent = [pool.submit(rig.chat, group, **fields) for _ in range(clients)]
        try:
            eventually(
                lambda: sum(rig.providers.hits[each] for each in providers) + sum(s.done() for s in sent) >= clients
            )
        finally:
            gate.set()
    return Counter(each.result().status_code for each in sent)


@pytest.mark.parametrize("limit", ["parallel", "rpm", "tpm"])
def test_requests_that_the_best_arm_has_no_room_for_go_to_the_next(rig, limit):
    group = f"full-{limit}"
    rank(rig, group, ["a", "b"])
    assert crowd(rig, group, 20) == {200: 20}
    assert [rig.providers.hits[f"{group}-{arm}"] for arm in "ab"] == [2, 18]
    assert not facts(rig, group)["a"]["failure_rate"]
    rank(rig, group, ["a", "b"])
    assert served_by(rig, group, 1) == {"a": 1}


@pytest.mark.parametrize("stream", [False, True])
def test_passing_over_full_deployments_uses_up_no_retries(rig, stream):
    set_control(rig.learner, "crowded", arm="e", max_share=0)
    assert crowd(rig, "crowded", 20, num_retries=0, stream=stream) == {200: 20}


def test_a_deployment_that_has_used_up_its_minute_is_passed_over(strict):
    rank(strict, "quota", ["a", "b"])
    assert served_by(strict, "quota", 20)["b"] >= 10
    assert not facts(strict, "quota")["a"]["failure_rate"]
    assert "gateway_bandit_rate_limits_total 0" not in strict.sidecar.http.get("/metrics").text


def test_tags_come_first_and_the_learner_picks_among_what_they_leave(strict):
    def served(*tags):
        return served_by(strict, "tagged", 8, num_retries=0, metadata={"tags": tags})

    rank(strict, "tagged", ["a", "c", "b"])
    assert served("paid") == {"a": 8}
    assert served("free") == {"c": 8}
    assert served() == {"b": 8}
    assert served("!paid", "free").keys() <= {"b", "c"}


def test_malformed_tags_are_left_to_litellm(rig):
    assert rig.chat("labelled", metadata={"tags": 5}, num_retries=0).is_success or "narrowing.py" not in rig.proxy.log()


def test_a_long_prompt_goes_to_an_arm_that_it_fits(strict):
    def served(words):
        return served_by(strict, "windowed", 3, num_retries=0, messages=[{"role": "user", "content": "word " * words}])

    rank(strict, "windowed", ["a", "b"])
    assert served(50) == {"a": 3}
    assert served(500) == {"b": 3}


def test_a_key_that_is_held_to_a_region_stays_there(strict):
    rank(strict, "regional", ["a", "b"])
    assert served_by(strict, "regional", 3, num_retries=0, headers=bearing("sk-region-eu")) == {"b": 3}
