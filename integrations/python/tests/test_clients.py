"""Both clients, against a real sidecar. Nothing here needs LiteLLM."""

import asyncio
import inspect
import socket
import subprocess
import sys
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest
from pointsman import AllArmsOff, Arm, AsyncClient, Client, Fault, ProviderError, Refused, SidecarDown
from providers import Behaviour, serving
from servers import (
    PATIENCE_S,
    SIDECAR_TOKEN,
    decision_events,
    eventually,
    key_pulls,
    set_control,
    start_learner_and_sidecar,
)

# Long enough for the sidecar to miss an answer from an arm that answers at once.
OVERDUE_S = 2
SHORT_TIMEOUT_S = 1


class Blocking:
    """Lets the same tests drive an `AsyncClient`. Its loop runs only during a call, and briefly after."""

    def __init__(self, client: AsyncClient, runner: asyncio.Runner):
        self.client, self.runner = client, runner

    def route(self, key, arms, call, **options):
        return self.run(self.client.route(key, arms, lambda arm: asyncio.to_thread(call, arm), **options))

    def run(self, work):
        try:
            return self.runner.run(work)
        finally:
            self.runner.run(asyncio.sleep(0.01))

    def __getattr__(self, name):
        found = getattr(self.client, name)
        if inspect.iscoroutinefunction(found):
            return lambda *arguments, **options: self.run(found(*arguments, **options))
        return found


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with ExitStack() as stack:
        learner, sidecar = start_learner_and_sidecar(stack, tmp_path_factory.mktemp("site"))
        providers = stack.enter_context(serving())
        http = stack.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{providers.server_port}", trust_env=False))
        yield SimpleNamespace(learner=learner, sidecar=sidecar, providers=providers, http=http)


@pytest.fixture(params=["sync", "async"])
def connect(request, site):
    with ExitStack() as stack:
        runner = stack.enter_context(asyncio.Runner())

        def make(url=site.sidecar.url, token=SIDECAR_TOKEN, timeout_s=PATIENCE_S):
            kind = Client if request.param == "sync" else AsyncClient
            client = kind(url, token=token, timeout_s=timeout_s)
            client = client if kind is Client else Blocking(client, runner)
            stack.callback(client.close)
            return client

        yield make


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture
def key():
    return uuid.uuid4().hex


def pin(site, client, key: str, arms: list[str]) -> None:
    """Puts the first arm first, and waits until the sidecar knows."""
    set_control(site.learner, key, arm=arms[0], min_share=1)
    eventually(lambda: all(ranking(client, key, arms)[0] == arms[0] for _ in range(20)))


def ranking(client, key: str, arms) -> list[str]:
    decision = client.decide(key, arms)
    client.release(decision)
    return decision.ranking


def asking(site, key: str, **behaviours: Behaviour):
    site.providers.behaviour.update({f"{key}-{arm}": behaviour for arm, behaviour in behaviours.items()})
    return lambda arm: site.http.post(f"/{key}-{arm}/chat/completions", json={}).raise_for_status().json()


def settled_pulls(site, client, key: str) -> dict[str, int]:
    """Rewards keep their order, so all earlier ones have arrived once a new one has."""
    decision_events(site.learner, client.route("marker", ["a"], str).decision_id, 1)
    return key_pulls(site.learner, key)


def test_importing_the_client_does_not_import_litellm():
    subprocess.run([sys.executable, "-c", "import sys, pointsman; assert 'litellm' not in sys.modules"], check=True)


def test_an_answer_is_measured_and_can_be_rated(site, client, key):
    ask = asking(site, key, a=Behaviour(delay_s=0.05))
    routed = client.route(key, [Arm("a", "small", 2)], ask, cost_usd=lambda _, answer: answer["usage"]["total_tokens"])
    assert routed.arm == "a"
    assert routed.answer["choices"][0]["message"]["content"] == f"{key}-a"
    client.rate(1, envelope=routed.envelope, revision=1)
    client.rate(0, decision_id=routed.decision_id, rater="ann")
    events = decision_events(site.learner, routed.decision_id, 3)
    [completion] = [event for event in events if event["kind"] == "completion"]
    assert completion["latency_ms"] >= 50
    assert completion["cost_usd"] == 20
    with pytest.raises(Refused, match="bad_envelope"):
        client.rate(1, envelope="v3.x.y")


@pytest.mark.parametrize(("status", "counts"), [(500, True), (402, True), (429, False), (413, False)])
def test_a_failure_falls_back_and_counts_if_it_is_the_providers(site, client, key, status, counts):
    pin(site, client, key, ["a", "b"])
    assert client.route(key, ["a", "b"], asking(site, key, a=Behaviour(failure_rate=1, status=status))).arm == "b"
    assert settled_pulls(site, client, key) == ({"a": 1, "b": 1} if counts else {"b": 1})


@pytest.mark.parametrize(("status", "pulls"), [(503, {"a": 1, "b": 1}), (400, {})])
def test_the_last_error_is_raised_when_every_arm_fails(site, client, key, status, pulls):
    failing = Behaviour(failure_rate=1, status=status)
    with pytest.raises(httpx.HTTPStatusError):
        client.route(key, ["a", "b"], asking(site, key, a=failing, b=failing))
    assert settled_pulls(site, client, key) == pulls


def test_retry_after_holds_an_arm_back(site, client, key):
    ask = asking(site, key, a=Behaviour(failure_rate=1, status=429, retry_after="60"))
    eventually(lambda: client.route(key, ["a", "b"], ask) and site.providers.hits[f"{key}-a"])
    assert all(ranking(client, key, ["a", "b"]) == ["b", "a"] for _ in range(20))


def test_the_callers_own_bug_is_raised_at_once_and_counts_against_nobody(site, client, key):
    tried = []
    with pytest.raises(ZeroDivisionError):
        client.route(key, ["a", "b"], lambda arm: tried.append(arm) or 1 / 0)
    assert len(tried) == 1
    assert settled_pulls(site, client, key) == {}


def test_the_caller_can_blame_the_provider(site, client, key):
    def ask(_):
        raise ProviderError("an empty answer")

    with pytest.raises(ProviderError):
        client.route(key, ["a"], ask)
    assert settled_pulls(site, client, key) == {"a": 1}


def test_a_stream_is_reported_step_by_step(site, client, key):
    decision = client.decide(key, ["a", "b"], session="talk", decision_id=key)
    first, second = decision.ranking
    client.fail(decision, first, Fault())
    client.rate(1, envelope=client.seal(decision, second))
    client.complete(decision, second, quality=0.5)
    kinds = Counter(event["kind"] for event in decision_events(site.learner, key, 3))
    assert kinds == {"failed_attempt": 1, "rating": 1, "completion": 1}
    assert client.route(key, ["a", "b"], str, session="talk").arm == second


def test_bad_input_raises_but_a_refused_report_is_only_counted(client, key, caplog):
    with pytest.raises(Refused, match="invalid"):
        client.decide(key, ["a", "a"])
    with pytest.raises(TypeError, match="not one string"):
        client.decide(key, "ab")
    assert client.complete(client.decide(key, ["a"]), "a", cost_usd=-1) is None
    assert client.unreported == {"completion (invalid)": 1}
    assert "cost_usd" in caplog.text
    assert not client.is_down


def test_without_the_sidecar_rankings_shares_and_bans_hold_until_it_is_back(site, connect, key):
    client, arms = connect(timeout_s=SHORT_TIMEOUT_S), ["a", "b", "c"]
    set_control(site.learner, key, arm="c", off=True)
    set_control(site.learner, key, arm="b", min_share=0.25, max_share=0.25)
    eventually(lambda: "c" not in ranking(client, key, arms))
    for _ in range(40):
        ranking(client, key, arms)
    # The last ranking is the canary's.
    eventually(lambda: ranking(client, key, arms)[0] == "b")
    with site.sidecar.frozen():
        firsts = Counter(client.decide(key, arms).ranking[0] for _ in range(200))
        assert firsts["a"] > firsts["b"] > firsts["c"] == 0
        assert len({client.decide(key, arms, session="talk").ranking[0] for _ in range(20)}) == 1
        assert "c" not in client.decide(f"{key}/new", arms).ranking
        with pytest.raises(AllArmsOff):
            client.decide(key, ["c"])
        routed = client.route(key, arms, asking(site, key, a=Behaviour(failure_rate=1)))
        assert (routed.arm, routed.decision_id, routed.envelope) == ("b", None, None)
        assert client.unreported["decide"] >= 223
    eventually(lambda: client.route(key, arms, str).envelope)
    with pytest.raises(AllArmsOff):
        client.decide(key, ["c"])


def test_with_no_sidecar_ever_the_weights_decide(connect, key):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        client = connect(f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert all(ranking(client, key, [Arm("a", weight=0), "b"]) == ["b", "a"] for _ in range(20))
        with pytest.raises(SidecarDown):
            client.rate(1, envelope="v3.x.y")


@pytest.mark.parametrize("wrong", ["token", "url"])
def test_a_wrong_setting_is_an_outage_whose_warning_names_it(site, connect, key, caplog, wrong):
    client = connect(token="wrong-token") if wrong == "token" else connect(site.learner.url)
    assert client.decide(key, ["a"]).choice == "offline"
    assert "check POINTSMAN_SIDECAR_URL and GATEWAY_API_TOKEN" in caplog.text
    assert "wrong-token" not in caplog.text


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("POINTSMAN_SIDECAR_URL", "localhost:8091"),
        ("POINTSMAN_TIMEOUT_S", "soon"),
        ("POINTSMAN_TIMEOUT_S", "0"),
        ("GATEWAY_API_TOKEN", "token\n"),
    ],
)
def test_a_malformed_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match=name):
        Client()


def test_threads_share_a_client(site, key):
    with Client(site.sidecar.url, token=SIDECAR_TOKEN, timeout_s=PATIENCE_S) as client, ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda _: client.route(key, ["a"], str).envelope, range(200)))
        assert settled_pulls(site, client, key) == {"a": 200}


def test_a_blocked_event_loop_is_not_an_outage(site, key):
    async def block_every_turn():
        while True:
            time.sleep(0.1)
            await asyncio.sleep(0)

    async def decide():
        async with AsyncClient(site.sidecar.url, token=SIDECAR_TOKEN, timeout_s=0.05) as client:
            blocker = asyncio.create_task(block_every_turn())
            decisions = await asyncio.gather(*(client.decide(key, ["a"]) for _ in range(60)))
            blocker.cancel()
            return decisions

    assert all(decision.id for decision in asyncio.run(decide()))


def test_a_deadline_counts_only_after_a_wait_far_beyond_the_usual(site, key):
    async def give_up_after(wait_s):
        async with AsyncClient(site.sidecar.url, token=SIDECAR_TOKEN, timeout_s=PATIENCE_S) as client:
            with pytest.raises(TimeoutError):
                async with asyncio.timeout(None) as deadline:

                    async def stall(_):
                        deadline.reschedule(asyncio.get_running_loop().time() + wait_s)
                        await asyncio.Event().wait()

                    await client.route(key, ["a"], stall)

    with Client(site.sidecar.url, token=SIDECAR_TOKEN, timeout_s=PATIENCE_S) as client:
        asyncio.run(give_up_after(0))
        assert settled_pulls(site, client, key) == {}
        client.route(key, ["a"], str)
        asyncio.run(give_up_after(OVERDUE_S))
        assert settled_pulls(site, client, key) == {"a": 2}
