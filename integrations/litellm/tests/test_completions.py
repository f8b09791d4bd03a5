"""What is reported of an answer."""

import json
import time
from contextlib import ExitStack

import pytest
from rig import question
from servers import decision_events, eventually
from support import (
    ENVELOPE,
    FREE,
    GROUPS,
    IN_ORDER,
    ONE,
    OVERDUE_S,
    STREAMED,
    TWO,
    behave,
    claims,
    drive_until,
    events,
    rank,
    ranking,
    settled_pulls,
    streamed,
)

GROUPS.update(
    {
        "cached": ONE,
        "dear": {"a": {"input_cost_per_token": 1, "output_cost_per_token": 1}},
        "free": {"a": {"model": "openai/gpt-4o-mini", **FREE}},
        "free-by-info": {"a": {"model": "openai/made-up-and-free", "model_info": FREE}},
        "listed": {"a": {"model": "openai/gpt-4o-mini"}},
        **{f"lengthy-{endpoint}": dict.fromkeys("ab", {"model": "custom_openai/made-up"}) for endpoint in STREAMED},
        "moderations": ONE,
        "embeddings": ONE,
        "rerank": {"a": {"model": "cohere/made-up"}},
        "recalled-False": TWO,
        "recalled-True": TWO,
        "unretried": {"a": {}, "b": {}, "c": {}},
        "bridged": {arm: {"model": "custom_openai/made-up", **params} for arm, params in IN_ORDER.items()},
        "hollow": TWO,
        "cheap": {
            "a": {"input_cost_per_token": 1e-6, "output_cost_per_token": 1e-6},
            "b": {"model": "openai/gratis/made-up", **FREE},
        },
        **{
            f"blank-{endpoint}-{stream}": {"a": {"model": "custom_openai/made-up"}}
            for endpoint in STREAMED
            for stream in (False, True)
        },
        **{f"terse-{stream}": ONE for stream in (False, True)},
        "logged": IN_ORDER,
    }
)


@pytest.mark.parametrize("endpoint", STREAMED)
def test_long_streams_that_have_begun_do_not_look_like_a_stall(rig, endpoint):
    group = f"lengthy-{endpoint}"
    rank(rig, group, ["a", "b"])
    behave(rig, f"{group}-a", stream_pause_s=600)
    with ExitStack() as stack:
        readers = []
        for _ in range(10):
            stream = rig.proxy.http.stream("POST", **streamed(endpoint, group))
            readers.append(stack.enter_context(stream).iter_lines())
            next(line for line in readers[-1] if f"{group}-a" in line)
        time.sleep(OVERDUE_S)
        assert ranking(rig, group) == ["a", "b"]


@pytest.mark.parametrize(
    ("endpoint", "fields"),
    [("moderations", {"input": "hi"}), ("embeddings", {"input": "hi"}), ("rerank", {"query": "q", "documents": ["d"]})],
)
def test_endpoints_other_than_chat_report_their_completions(rig, endpoint, fields):
    for _ in range(3):
        rig.proxy.http.post(f"/v1/{endpoint}", json={"model": endpoint, **fields}).raise_for_status()
    assert settled_pulls(rig, endpoint) == {"a": 3}


def test_a_retry_that_is_never_made_does_not_look_like_a_stall(rig):
    rank(rig, "unretried", ["a", "b", "c"])
    behave(rig, "unretried-a", failure_rate=1, status=400)
    for _ in range(10):
        assert rig.chat("unretried", num_retries=0).status_code == 400
    time.sleep(OVERDUE_S)
    assert rig.providers.hits["unretried-b"] == 0
    assert ranking(rig, "unretried") == ["a", "b", "c"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_cache_hit_is_neither_reported_nor_rated(rig, stream):
    body = question("cached", stream=stream, cache={"use-cache": True})

    def is_from_cache():
        before = rig.providers.hits["cached-a"]
        response = rig.proxy.http.post("/v1/chat/completions", json=body).raise_for_status()
        is_hit = rig.providers.hits["cached-a"] == before
        assert (ENVELOPE in response.headers) != is_hit
        return is_hit

    eventually(is_from_cache)
    assert settled_pulls(rig, "cached") == {"a": rig.providers.hits["cached-a"]}


@pytest.mark.parametrize("stream", [False, True])
def test_cache_hits_do_not_look_like_a_stall(rig, stream):
    group = f"recalled-{stream}"
    rank(rig, group, ["a", "b"])
    body = question(group, stream=stream, cache={"use-cache": True})
    eventually(lambda: ENVELOPE not in rig.proxy.http.post("/v1/chat/completions", json=body).headers)
    for _ in range(10):
        assert ENVELOPE not in rig.proxy.http.post("/v1/chat/completions", json=body).raise_for_status().headers
    time.sleep(OVERDUE_S)
    assert ranking(rig, group) == ["a", "b"]


@pytest.mark.parametrize("stream", [False, True])
def test_latency_and_cost_arrive_as_measures(rig, stream):
    behave(rig, "dear-a", delay_s=0.5, stream_pause_s=0.5)
    started = time.monotonic()
    response = rig.chat("dear", stream=stream)
    took_ms = (time.monotonic() - started) * 1000
    [completion] = events(rig, response, 1)
    assert completion["reward"] == 1
    # A stream's latency leaves out the pauses after its first token.
    assert 500 <= completion["latency_ms"] <= took_ms - (1000 if stream else 0)
    # At a dollar a token. LiteLLM counts a stream's tokens itself.
    assert completion["cost_usd"] > 10 if stream else completion["cost_usd"] == 20


@pytest.mark.parametrize("stream", [False, True])
def test_a_price_of_zero_is_free_and_no_price_is_unknown(rig, stream):
    def cost(group):
        return events(rig, rig.chat(group, stream=stream), 1)[0].get("cost_usd")

    assert [cost(group) for group in ("free", "free-by-info", "unpriced")] == [0, 0, None]
    assert cost("listed") > 0


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("path", "fields"),
    [("/v1/messages", {"messages": question("")["messages"], "max_tokens": 9}), ("/v1/responses", {"input": "hi"})],
)
def test_the_other_chat_endpoints_report_each_attempt_once(rig, path, fields, stream):
    behave(rig, "bridged-a", failure_rate=1)
    before = rig.providers.hits["bridged-a"]
    response = rig.proxy.http.post(path, json={"model": "bridged", "stream": stream, **fields}).raise_for_status()
    expected = ["a"] * (rig.providers.hits["bridged-a"] - before) + ["b"]
    assert sorted(event["arm"] for event in events(rig, response, len(expected))) == expected


def test_other_groups_are_left_alone(rig):
    assert ENVELOPE not in rig.chat("plain").raise_for_status().headers
    assert settled_pulls(rig, "plain") == {}


def test_a_free_deployment_wins_over_a_cheap_one(rig):
    for arm in "ab":
        behave(rig, f"cheap-{arm}", delay_s=0.05)
    drive_until(rig, "cheap", lambda share: share["b"] >= 0.9)


def test_traffic_leaves_an_arm_that_answers_with_nothing(rig):
    behave(rig, "hollow-a", says={"content": ""})
    behave(rig, "hollow-b", delay_s=0.05)
    drive_until(rig, "hollow", lambda share: share["a"] == 0)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("endpoint", ["chat", "messages", "responses"])
def test_an_empty_answer_reaches_the_client_and_is_a_failure(rig, endpoint, stream):
    group = f"blank-{endpoint}-{stream}"
    behave(rig, f"{group}-a", says={"content": ""})
    request = streamed(endpoint, group)
    request["json"]["stream"] = stream
    response = rig.proxy.http.post(**request).raise_for_status()
    [event] = decision_events(rig.learner, response.headers["x-pointsman-decision-id"], 1)
    assert event["kind"] == "failed_attempt"


@pytest.mark.parametrize("stream", [False, True])
def test_an_answer_with_no_text_is_not_always_a_failure(rig, stream):
    group = f"terse-{stream}"
    tool_call = {"index": 0, "id": "t", "type": "function", "function": {"name": "look", "arguments": ""}}
    for behaviour in (
        {"says": {"content": None, "tool_calls": [tool_call]}, "finish_reason": "tool_calls"},
        {"says": {"content": None, "reasoning_content": "hm"}},
        # LiteLLM 1.108 drops a refusal from a stream, so its client does get nothing.
        {"says": {"content": "I cannot" if stream else None, "refusal": "no"}},
        {"says": {"content": ""}, "finish_reason": "length"},
    ):
        behave(rig, f"{group}-a", **behaviour)
        response = rig.chat(group, stream=stream, max_tokens=1)
        assert events(rig, response, 1)[0]["kind"] == "completion", response.text
    behave(rig, f"{group}-a", says={"content": ""}, finish_reason="content_filter")
    rig.chat(group, stream=stream).raise_for_status()
    assert settled_pulls(rig, group) == {"a": 4}


@pytest.mark.parametrize("stream", [False, True])
def test_the_decision_id_and_the_arm_are_in_the_headers_and_in_litellms_logs(rig, stream):
    behave(rig, "logged-a", failure_rate=1)
    response = rig.chat("logged", stream=stream, metadata={"spend_logs_metadata": {"own": "kept"}})
    decision_id = claims(response)["decision_id"]
    assert response.headers["x-pointsman-decision-id"] == decision_id
    assert response.headers["x-pointsman-arm"] == "b"
    [line] = eventually(lambda: [line for line in rig.proxy.log().splitlines() if decision_id in line])
    logged = json.loads(line.removeprefix("logged "))
    assert logged == {"own": "kept", "pointsman_decision_id": decision_id, "pointsman_arm": "b"}
