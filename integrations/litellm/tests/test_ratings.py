"""Rating an answer at the proxy."""

import pytest
from rig import Rig
from support import ENVELOPE, GROUPS, ONE, STRICT_GROUPS, bearing, events

GROUPS.update(
    {
        "stream": ONE,
        "rated": ONE,
    }
)
STRICT_GROUPS.update(
    {
        "personal": ONE,
    }
)


@pytest.mark.parametrize("stream", [False, True])
def test_an_answer_can_be_rated_through_the_proxy(rig, stream):
    response = rig.chat("stream", stream=stream)
    assert "stream-a" in response.text
    rating = {"envelope": response.headers[ENVELOPE], "rating": 1, "revision": 1}
    assert rig.proxy.http.post("/v1/feedback", json=rating).status_code == 202
    counted = {event["kind"]: event["counts"] for event in events(rig, response, 2)}
    assert counted == {"completion": True, "rating": True}

    assert rig.proxy.http.post("/v1/feedback", json=rating | {"envelope": "v3.x.y"}).status_code == 401


def rate(rig: Rig, response, headers: dict[str, str] | None = None, **fields) -> int:
    rating = {"envelope": response.headers[ENVELOPE], "rating": 1, "revision": 1, **fields}
    return rig.proxy.http.post("/v1/feedback", json=rating, headers=headers).status_code


@pytest.mark.parametrize("authorization", ["", "Bearer sk-no-admins"])
def test_whoever_holds_the_envelope_can_rate(rig, authorization):
    response = rig.chat("rated")
    assert rate(rig, response, {"authorization": authorization}) == 202
    assert "rating" in [event["kind"] for event in events(rig, response, 2)]


@pytest.mark.parametrize("body", [{}, {"envelope": 7}, {"envelope": "v3.W10.x"}, {"decision_id": ["x"]}])
def test_malformed_feedback_gets_the_sidecars_refusal(rig, body):
    response = rig.proxy.http.post("/v1/feedback", json={**body, "rating": 1, "revision": 1})
    assert response.status_code in (401, 422)
    assert response.json()["reason"] in ("invalid", "bad_envelope")


def test_an_end_user_that_the_proxy_knows_is_one_rater(rig):
    assert [rate(rig, rig.chat("rated", user="u1")) for _ in range(11)] == [202] * 10 + [429]
    assert rate(rig, rig.chat("rated", headers={"x-litellm-end-user-id": "u1"})) == 429
    assert rate(rig, rig.chat("rated", user="u2")) == 202
    assert [rate(rig, rig.chat("rated")) for _ in range(11)] == [202] * 11
    assert [rate(rig, rig.chat("rated"), rater="u3") for _ in range(11)] == [202] * 10 + [429]


def test_a_users_own_key_can_rate_and_cannot_pick_its_rater(strict):
    def rate_as(api_key, claimed):
        response = strict.chat("personal", headers=bearing(api_key), user=claimed)
        return rate(strict, response, bearing(api_key), rater=claimed)

    assert [rate_as("sk-user-ann", f"u{number}") for number in range(11)] == [202] * 10 + [429]
    assert rate_as("sk-user-bob", "u1") == 202
    decision_id = strict.chat("personal", headers=bearing("sk-user-ann")).headers["x-pointsman-decision-id"]
    by_id = {"decision_id": decision_id, "rating": 1, "revision": 1}
    assert strict.proxy.http.post("/v1/feedback", json=by_id).status_code == 429


@pytest.mark.parametrize("stream", [False, True])
def test_a_page_of_another_origin_can_read_the_headers_and_rate(rig, stream):
    origin = {"origin": "https://app.example"}
    exposed = rig.chat("rated", headers=origin, stream=stream).headers.get_list("access-control-expose-headers", True)
    assert {ENVELOPE, "x-pointsman-decision-id", "x-pointsman-arm", "x-litellm-cache-key"} <= set(exposed)
    preflight = rig.proxy.http.options("/v1/feedback", headers=origin | {"access-control-request-method": "POST"})
    assert preflight.is_success
    assert rate(rig, rig.chat("rated"), origin) == 202
