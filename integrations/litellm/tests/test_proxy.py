"""The module inside the real LiteLLM proxy. Each test has model groups of its own."""

import asyncio
import base64
import json
import runpy
import signal
import time
from collections import Counter
from contextlib import ExitStack
from email.utils import formatdate
from types import SimpleNamespace

import httpx
import pytest
from rig import MODULE_FOLDER, OFFLINE, SIDECAR_TOKEN, Behaviour, Rig, config, eventually, question, running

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
GROUPS = {
    "settle": {"best": {}, "fair": {}, "poor": {}},
    "hasty": TWO,
    "hanging": {"a": {"timeout": 0.2}},
    "broke": TWO,
    "bad": TWO,
    "long": IN_ORDER,
    "failing": {"a": {}, "b": {}, "c": {}},
    "first": ONE,
    "second": ONE,
    "stream": ONE,
    "cut": ONE,
    "rescued": ONE,
    "rescuer": ONE,
    "left": ONE,
    "borrowed": ONE,
    "cached": ONE,
    "dear": {"a": {"input_cost_per_token": 1, "output_cost_per_token": 1}},
    "unpriced": ONE,
    "free": {"a": {"model": "openai/gpt-4o-mini", **FREE}},
    "free-by-info": {"a": {"model": "openai/made-up-and-free", "model_info": FREE}},
    "listed": {"a": {"model": "openai/gpt-4o-mini"}},
    "unsent": {"a": {"order": 1, "model": "anthropic/made-up"}, "b": {"order": 2}},
    "limited-seconds": TWO,
    "limited-date": TWO,
    "stalled-timeout": ONE,
    "stalled-hang-up": ONE,
    "stalled-stream": ONE,
    **{f"mute-{endpoint}": {"a": {"model": "custom_openai/made-up"}} for endpoint in STREAMED},
    **{f"lengthy-{endpoint}": dict.fromkeys("ab", {"model": "custom_openai/made-up"}) for endpoint in STREAMED},
    "moderations": ONE,
    "embeddings": ONE,
    "rerank": {"a": {"model": "cohere/made-up"}},
    "rated": ONE,
    "banned": {"a": {"order": 1}, "b": {"order": 2}},
    "closed": ONE,
    "talk": {arm: {} for arm in "abcd"},
    "described": {
        "a": {"weight": 3},
        "twin": {"weight": 2, "model_info": {"pointsman_arm": "a"}},
        "b": {"model": "openrouter/openai/Made-Up", "weight": 1},
        "c": {"model_info": {"pointsman_model": "vendor/other"}},
    },
    "recalled-False": TWO,
    "recalled-True": TWO,
    "unretried": {"a": {}, "b": {}, "c": {}},
    "ranked": {"a": {"order": 1}, "zero": {"order": 1, "weight": 0}, "later": {"order": 2}},
    "bridged": {arm: {"model": "custom_openai/made-up", **params} for arm, params in IN_ORDER.items()},
    "plain": ONE,
    "alone": IN_ORDER,
}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    # A timeout that a loaded machine does not trip by accident.
    with running(tmp_path_factory.mktemp("proxy"), GROUPS, timeout_s=10) as started:
        yield started


@pytest.fixture
def module(monkeypatch):
    """The module's names, outside any proxy."""
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)
    return runpy.run_path(str(MODULE_FOLDER / "pointsman.py"))


def behave(rig: Rig, provider: str, **behaviour) -> None:
    rig.providers.behaviour[provider] = Behaviour(**behaviour)


def pulls(rig: Rig, group: str) -> dict[str, int]:
    key = rig.learner.http.get("/policy/parameters").json()["keys"].get(group, {"arms": {}})
    return {name: arm["pulls"] for name, arm in key["arms"].items()}


def streamed(endpoint: str, group: str) -> dict:
    path = "chat/completions" if endpoint == "chat" else endpoint
    return {"url": f"/v1/{path}", "json": {"model": group, "stream": True, **STREAMED[endpoint]}}


def turn_off(rig: Rig, group: str, arm: str, is_off: bool | None = True) -> None:
    rig.learner.http.post("/policy/admin/set", json={"key": group, "arm": arm, "off": is_off}).raise_for_status()


def claims(response) -> dict:
    return json.loads(base64.urlsafe_b64decode(response.headers[ENVELOPE].split(".")[1] + "=="))


def events(rig: Rig, response, count: int) -> list[dict]:
    """The events of an answer's decision, once there are that many."""

    def fetch():
        return rig.learner.http.get(f"/policy/decisions/{claims(response)['decision_id']}").json().get("events", [])

    eventually(lambda: len(fetch()) >= count)
    return fetch()


def settled_pulls(rig: Rig, group: str) -> dict[str, int]:
    """Rewards keep their order, so all earlier ones have arrived once that of a new stream has."""
    events(rig, rig.chat("unpriced", stream=True), 1)
    return pulls(rig, group)


def ranking(rig: Rig, group: str) -> list[str]:
    """The order in which the sidecar would have the arms tried now. Asking leaves no call under way."""
    decided = rig.sidecar.http.post("/v1/decide", json={"key": group, "arms": list(GROUPS[group])}).json()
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
    return rig.learner.http.get("/policy/report").json()["keys"][group]["arms"]


def drive_until(rig: Rig, group: str, is_wanted) -> None:
    """Sends rounds of requests until one has the wanted shares of the attempts."""
    for _ in range(500):
        before = Counter(rig.providers.hits)
        for _ in range(30):
            rig.chat(group)
        hits = rig.providers.hits - before
        if is_wanted({arm: hits[f"{group}-{arm}"] / hits.total() for arm in GROUPS[group]}):
            return
    pytest.fail(f"the last round went to {hits}")


def test_traffic_settles_on_the_best_leaves_it_when_it_fails_and_comes_back(rig):
    behave(rig, "settle-fair", failure_rate=0.3)
    behave(rig, "settle-poor", failure_rate=0.6)
    drive_until(rig, "settle", lambda share: share["best"] >= 0.9)
    behave(rig, "settle-best", failure_rate=1)
    drive_until(rig, "settle", lambda share: share["best"] <= 0.05)
    behave(rig, "settle-best")
    drive_until(rig, "settle", lambda share: share["best"] >= 0.9)


def test_a_clients_tiny_timeout_counts_against_nobody(rig):
    for arm in "ab":
        behave(rig, f"hasty-{arm}", delay_s=600)
    for _ in range(4):
        assert rig.chat("hasty", timeout=0.01).status_code == 408
        assert rig.chat("hasty", headers={"x-litellm-timeout": "0.01"}).status_code == 408
        assert rig.chat("hasty", stream=True, stream_timeout=0.01).status_code == 408
    assert settled_pulls(rig, "hasty") == {}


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
            next(readers[-1])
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


def test_a_retry_that_is_never_made_does_not_look_like_a_stall(rig):
    rank(rig, "unretried", ["a", "b", "c"])
    behave(rig, "unretried-a", failure_rate=1, status=400)
    for _ in range(10):
        assert rig.chat("unretried", num_retries=0).status_code == 400
    time.sleep(OVERDUE_S)
    assert rig.providers.hits["unretried-b"] == 0
    assert ranking(rig, "unretried") == ["a", "b", "c"]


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


@pytest.mark.parametrize("stream", [False, True])
def test_an_answer_can_be_rated_through_the_proxy(rig, stream):
    response = rig.chat("stream", stream=stream)
    assert "stream-a" in response.text
    rating = {"envelope": response.headers[ENVELOPE], "rating": 1, "revision": 1}
    assert rig.proxy.http.post("/v1/feedback", json=rating).status_code == 202
    counted = {event["kind"]: event["counts"] for event in events(rig, response, 2)}
    assert counted == {"completion": True, "rating": True}

    assert rig.proxy.http.post("/v1/feedback", json=rating | {"envelope": "v3.x.y"}).status_code == 401
    assert rig.proxy.http.post("/v1/feedback", json=rating, headers={"authorization": ""}).is_error


def test_an_end_user_that_the_proxy_knows_is_one_rater(rig):
    def rate(headers):
        rating = {"envelope": rig.chat("rated").headers[ENVELOPE], "rating": 1, "revision": 1}
        return rig.proxy.http.post("/v1/feedback", json=rating, headers=headers).status_code

    assert [rate({"x-litellm-end-user-id": "u1"}) for _ in range(11)] == [202] * 10 + [429]
    assert rate({"x-litellm-end-user-id": "u2"}) == 202
    assert [rate({}) for _ in range(11)] == [202] * 11


def test_a_users_own_key_cannot_pick_its_rater(module):
    def rater(user_id, claimed):
        feedback = {"rater": claimed}
        module["name_rater"](feedback, SimpleNamespace(user_id=user_id, user_role="internal_user", end_user_id=claimed))
        return feedback["rater"]

    assert rater("u1", "x") == rater("u1", "y") != rater("u2", "x")
    assert rater(None, "x") == "x"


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


def test_order_and_a_weight_of_zero_outrank_the_learner(rig):
    rank(rig, "ranked", ["zero", "later", "a"])
    assert all("ranked-a" in rig.chat("ranked").text for _ in range(10))

    behave(rig, "ranked-a", failure_rate=1)
    response = rig.chat("ranked")
    assert "ranked-later" in response.text
    assert "later" in [event["arm"] for event in events(rig, response, rig.providers.hits["ranked-a"] - 9)]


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


def test_arms_are_offered_with_their_models_and_weights(module):
    deployments = config({"described": GROUPS["described"]}, 0, "")["model_list"]
    assert module["offer_of"](deployments) == [
        {"name": "a", "model": "made-up", "weight": 5},
        {"name": "b", "model": "made-up", "weight": 1},
        {"name": "c", "model": "vendor/other", "weight": 0},
    ]


def test_the_control_group_goes_by_litellms_weights(rig):
    rig.learner.http.post("/policy/admin/set", json={"key": "described", "control_share": 1}).raise_for_status()
    eventually(lambda: events(rig, rig.chat("described"), 1)[0]["choice"] == "control")
    assert {claims(rig.chat("described"))["arm"] for _ in range(100)} == {"a", "b"}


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


def test_a_clients_own_key_says_nothing_of_the_arm(rig):
    behave(rig, "borrowed-a", failure_rate=1)
    assert rig.chat("borrowed", api_key="the-clients-own").status_code == 500
    assert settled_pulls(rig, "borrowed") == {}


def test_other_groups_are_left_alone(rig):
    assert ENVELOPE not in rig.chat("plain").raise_for_status().headers
    assert settled_pulls(rig, "plain") == {}


@pytest.mark.parametrize(
    ("token", "unreported"),
    [("wrong-token", {"decide": 2}), (SIDECAR_TOKEN, {"decide (invalid)": 1})],
    ids=["wrong", "right"],
)
def test_a_wrong_token_is_an_outage_but_one_refused_call_is_not(rig, monkeypatch, caplog, token, unreported):
    settings = {"POINTSMAN_SIDECAR_URL": rig.sidecar.url, "POINTSMAN_TIMEOUT_S": "300", "GATEWAY_API_TOKEN": token}
    for name, value in (OFFLINE | settings).items():
        monkeypatch.setenv(name, value)
    sidecar = runpy.run_path(str(MODULE_FOLDER / "pointsman.py"))["handler"].sidecar

    async def offer_badly_and_then_well():
        for arms in ([], ["a"]):
            await sidecar.call("decide", {"key": "chat", "arms": arms})
        await sidecar.session.close()

    asyncio.run(offer_badly_and_then_well())
    assert sidecar.unreported == unreported
    assert ("GATEWAY_API_TOKEN" in caplog.text) == (token != SIDECAR_TOKEN)
    assert token not in caplog.text


def test_requests_go_on_without_the_sidecar_and_the_loss_is_counted(rig):
    turn_off(rig, "alone", "a")
    eventually(lambda: "alone-b" in rig.chat("alone").text)
    before = rig.providers.hits["alone-a"]
    rig.sidecar.process.send_signal(signal.SIGSTOP)
    try:
        assert all(ENVELOPE not in rig.chat("alone").raise_for_status().headers for _ in range(10))
        eventually(lambda: "unreported since the start: {'decide': 10}" in rig.proxy.log())
        assert rig.proxy.log().count("no sidecar") == 1
        assert rig.providers.hits["alone-a"] == before
    finally:
        rig.sidecar.process.send_signal(signal.SIGCONT)
    eventually(lambda: ENVELOPE in rig.chat("alone").headers)
    assert SIDECAR_TOKEN not in rig.proxy.log()
