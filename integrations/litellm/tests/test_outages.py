"""A proxy whose sidecar is down, or only seems so."""

from concurrent.futures import ThreadPoolExecutor

from servers import SIDECAR_TOKEN, eventually
from support import ENVELOPE, GROUPS, STRICT_GROUPS, TWO, behave, rank, ranking, served_by, turn_off

GROUPS.update(
    {
        "misnamed": {"a" * 300: {}},
    }
)
STRICT_GROUPS.update(
    {
        "alone": {"a": {}, "b": {}, "c": {}},
        "busy": TWO,
    }
)


def test_without_the_sidecar_the_ranking_and_the_bans_hold_and_the_loss_is_counted(strict):
    rank(strict, "alone", ["a", "b", "c"])
    turn_off(strict, "alone", "a")
    eventually(lambda: ranking(strict, "alone") == ["b", "c"])
    assert served_by(strict, "alone", 5) == {"b": 5}
    with strict.sidecar.frozen():
        assert served_by(strict, "alone", 20) == {"b": 20}
        behave(strict, "alone-b", failure_rate=1)
        response = strict.chat("alone")
        assert response.headers["x-pointsman-arm"] == "c"
        assert ENVELOPE not in response.headers
        eventually(lambda: "'decide': 21" in strict.proxy.log())
        assert strict.providers.hits["alone-a"] == 0
    eventually(lambda: ENVELOPE in strict.chat("alone").headers)
    assert SIDECAR_TOKEN not in strict.proxy.log()


def test_a_slow_event_loop_is_not_an_outage(strict):
    """One request of the crowd slows the proxy's loop, so that calls of the sidecar outlast their timeout."""
    before = strict.proxy.log().count("no sidecar")
    with ThreadPoolExecutor(60) as pool:
        responses = list(pool.map(lambda turns: strict.chat("busy", metadata={"blocked_turns": turns}), [8] + [0] * 59))
    assert all(ENVELOPE in response.headers for response in responses)
    assert strict.proxy.log().count("no sidecar") == before


def test_arms_that_the_sidecar_refuses_to_rank_still_serve(rig):
    assert ENVELOPE not in rig.chat("misnamed").raise_for_status().headers
    assert "the sidecar refuses to rank" in rig.proxy.log()
    assert ENVELOPE in rig.chat("unpriced").headers
