"""Which failed attempts count against an arm."""

import time
from email.utils import formatdate

import httpx
import pytest
from rig import question
from servers import eventually
from support import (
    GROUPS,
    IN_ORDER,
    ONE,
    STREAMED,
    TWO,
    behave,
    drive_until,
    events,
    facts,
    pulls,
    rank,
    ranking,
    settled_pulls,
    streamed,
)

GROUPS.update(
    {
        "hasty": TWO,
        "odd": ONE,
        "slow": {"a": {"model": "custom_openai/made-up"}},
        "hanging": {"a": {"timeout": 0.2}},
        "broke": TWO,
        "bad": TWO,
        "long": IN_ORDER,
        "failing": {"a": {}, "b": {}, "c": {}},
        "first": ONE,
        "second": ONE,
        "cut": ONE,
        "rescued": ONE,
        "rescuer": ONE,
        "left": ONE,
        "borrowed": ONE,
        "unsent": {"a": {"order": 1, "model": "anthropic/made-up"}, "b": {"order": 2}},
        "limited-seconds": TWO,
        "limited-date": TWO,
        "stalled-timeout": ONE,
        "stalled-hang-up": ONE,
        "stalled-stream": ONE,
        **{f"mute-{endpoint}": {"a": {"model": "custom_openai/made-up"}} for endpoint in STREAMED},
    }
)


def test_a_clients_tiny_timeout_counts_against_nobody(rig):
    for arm in "ab":
        behave(rig, f"hasty-{arm}", delay_s=600)
    for _ in range(4):
        assert rig.chat("hasty", timeout=0.01).status_code == 408
        assert rig.chat("hasty", headers={"x-litellm-timeout": "0.01"}).status_code == 408
        assert rig.chat("hasty", stream=True, stream_timeout=0.01).status_code == 408
    assert settled_pulls(rig, "hasty") == {}


@pytest.mark.parametrize("endpoint", STREAMED)
@pytest.mark.parametrize("timeout", ["timeout", "stream_timeout"])
def test_nor_does_one_that_ends_the_wait_for_a_first_token(rig, endpoint, timeout):
    behave(rig, "slow-a", first_token_delay_s=1)
    request = streamed(endpoint, "slow")
    request["json"] |= {timeout: 0.2, "num_retries": 0}
    rig.proxy.http.post(**request)
    assert not facts(rig, "slow").get("a", {}).get("failure_rate")


@pytest.mark.parametrize("how", ["timeout", "hang-up", "stream"])
def test_giving_up_on_an_arm_that_has_stalled_counts_against_it(rig, how):
    group = f"stalled-{how}"
    rank(rig, group, ["a"])
    behave(rig, f"{group}-a", delay_s=600)
    if how == "timeout":
        assert rig.chat(group, timeout=2).status_code == 408
    else:
        with pytest.raises(httpx.ReadTimeout):
            rig.proxy.http.post("/v1/chat/completions", json=question(group, stream=how == "stream"), timeout=3)
    eventually(lambda: facts(rig, group)["a"]["failure_rate"])


@pytest.mark.parametrize("endpoint", STREAMED)
def test_a_stall_after_the_providers_headers_counts_too(rig, endpoint):
    group = f"mute-{endpoint}"
    rank(rig, group, ["a"])
    behave(rig, f"{group}-a", first_token_delay_s=600)
    with pytest.raises(httpx.ReadTimeout):
        rig.proxy.http.post(**streamed(endpoint, group), timeout=3)
    eventually(lambda: facts(rig, group)["a"]["failure_rate"])


@pytest.mark.parametrize("form", ["seconds", "date"])
def test_a_rate_limit_keeps_its_arm_back_as_long_as_it_asks_and_is_no_evidence(rig, form):
    group = f"limited-{form}"
    rank(rig, group, ["a", "b"])
    before = pulls(rig, group)["a"]
    retry_after = "60" if form == "seconds" else formatdate(time.time() + 600, usegmt=True)
    behave(rig, f"{group}-a", failure_rate=1, status=429, retry_after=retry_after)
    assert f"{group}-b" in rig.chat(group).text
    assert all(ranking(rig, group) == ["b", "a"] for _ in range(20))
    assert settled_pulls(rig, group)["a"] == before


def test_a_request_that_was_never_sent_does_not_count_even_if_another_arm_serves_it(rig):
    # LiteLLM has no translation of this parameter for the first arm's provider.
    assert "unsent-b" in rig.chat("unsent", logit_bias={"1": 1}).text
    assert rig.providers.hits["unsent-a"] == 0
    assert settled_pulls(rig, "unsent") == {"b": 1}


@pytest.mark.parametrize(
    "fields",
    [{"timeout": "soon"}, {"extra_headers": {"x": "a\nb"}}, {"extra_headers": {"x": 7}}, {"mock_response": "hi"}],
)
def test_a_callers_odd_settings_teach_nothing_that_the_provider_did_not_do(rig, fields):
    rig.chat("odd", num_retries=0, **fields)
    assert settled_pulls(rig, "odd").get("a", 0) == rig.providers.hits["odd-a"]


def test_the_proxys_own_timeout_counts(rig):
    behave(rig, "hanging-a", delay_s=600)
    assert rig.chat("hanging").status_code == 408
    assert settled_pulls(rig, "hanging") == {"a": 3}


def test_an_arm_that_answers_400_to_what_another_serves_sinks(rig):
    behave(rig, "broke-a", failure_rate=1, status=400, message="your credit balance is too low")
    drive_until(rig, "broke", lambda share: share["a"] == 0)
    assert settled_pulls(rig, "broke")["a"] == rig.providers.hits["broke-a"] > 0


def test_a_request_that_no_arm_accepts_counts_against_nobody(rig):
    for arm in "ab":
        behave(rig, f"bad-{arm}", failure_rate=1, status=400)
    assert rig.chat("bad").status_code == 400
    assert rig.chat("bad", messages=[7]).status_code >= 400
    assert settled_pulls(rig, "bad") == {}


def test_an_oversized_prompt_does_not_count_even_if_another_arm_serves_it(rig):
    behave(rig, "long-a", failure_rate=1, status=400, message="This model's maximum context length is 8 tokens")
    rig.chat("long", context_window_fallbacks=[{"long": ["plain"]}]).raise_for_status()
    assert rig.providers.hits["long-a"] > 0
    assert "a" not in settled_pulls(rig, "long")


def test_each_retry_goes_to_another_arm_and_each_failure_is_reported(rig):
    for arm in "abc":
        behave(rig, f"failing-{arm}", failure_rate=1)
    assert rig.chat("failing").status_code == 500
    assert settled_pulls(rig, "failing") == {"a": 1, "b": 1, "c": 1}


def test_a_fallback_to_another_group_is_a_new_decision(rig):
    behave(rig, "first-a", failure_rate=1)
    response = rig.chat("first", fallbacks=["second"])
    assert [event["kind"] for event in events(rig, response, 1)] == ["completion"]
    assert settled_pulls(rig, "first") == {"a": rig.providers.hits["first-a"]}
    assert pulls(rig, "second") == {"a": 1}


def test_a_stream_that_breaks_is_a_failure(rig):
    behave(rig, "cut-a", breaks_after_chunks=2)
    assert "error" in rig.chat("cut", stream=True).text
    assert settled_pulls(rig, "cut") == {"a": rig.providers.hits["cut-a"]}
    assert facts(rig, "cut")["a"]["failure_rate"] == 1


def test_a_stream_that_breaks_and_is_rescued_is_a_failure_and_a_completion(rig):
    behave(rig, "rescued-a", breaks_after_chunks=0)
    assert "rescuer-a" in rig.chat("rescued", stream=True, fallbacks=["rescuer"]).text
    assert settled_pulls(rig, "rescued") == {"a": rig.providers.hits["rescued-a"]}
    assert pulls(rig, "rescuer") == {"a": 1}


def test_a_hang_up_during_an_answer_counts_against_nobody(rig):
    behave(rig, "left-a", stream_pause_s=600)
    with rig.proxy.http.stream("POST", "/v1/chat/completions", json=question("left", stream=True)) as response:
        assert "left-a" in next(response.iter_lines())
    for _ in range(3):
        assert settled_pulls(rig, "left") == {}


def test_a_clients_own_key_says_nothing_of_the_arm(rig):
    behave(rig, "borrowed-a", failure_rate=1)
    assert rig.chat("borrowed", api_key="the-clients-own").status_code == 500
    assert settled_pulls(rig, "borrowed") == {}
