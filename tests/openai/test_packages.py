"""OpenAI's packages for Python and Node, through the proxy."""

import asyncio
import os
import subprocess
from pathlib import Path

import openai
import pytest
from conftest import ROOT, TOKEN

HELLO = [{"role": "user", "content": "Hello"}]
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]


def test_an_answer_is_served_priced_and_rated(proxy):
    client = proxy.client()
    raw = client.chat.completions.with_raw_response.create(model="chat/greeting", messages=HELLO)
    assert raw.parse().choices[0].message.content == "Hello ☀"
    rating = {"decision_id": raw.headers["x-pointsman-decision-id"], "rating": 1, "revision": 1}
    client.post("/feedback", body=rating, cast_to=object)
    completion, rated = proxy.events(raw.headers, 2)
    assert (completion["cost_usd"], rated["rating"]) == (5010, 1)


@pytest.mark.parametrize("options", [openai.omit, {"include_usage": True}])
def test_a_stream_is_as_the_upstream_would_have_sent_it(proxy, made_up_url, options):
    request = {"model": "chat", "messages": HELLO, "stream": True, "stream_options": options}
    direct = openai.OpenAI(base_url=made_up_url, api_key="none").chat.completions.create(**request)
    relayed = proxy.client().chat.completions.create(**request)
    assert [chunk.to_dict() for chunk in relayed] == [chunk.to_dict() for chunk in direct]
    assert proxy.events(relayed.response.headers)[0]["cost_usd"] == 5010


def test_a_tool_is_called_and_its_result_goes_back(proxy):
    chat = proxy.client().chat.completions
    message = chat.create(model="chat", messages=HELLO, tools=TOOLS).choices[0].message
    (call,) = message.tool_calls
    assert (call.function.name, call.function.arguments) == ("weather", '{"city":"Oslo"}')
    messages = [*HELLO, message, {"role": "tool", "tool_call_id": call.id, "content": "cold"}]
    assert chat.create(model="chat", messages=messages, tools=TOOLS).choices[0].message.content == "It is cold"


def test_a_streamed_tool_call_comes_from_the_fallback(proxy):
    with proxy.client().chat.completions.stream(model="fallback", messages=HELLO, tools=TOOLS) as stream:
        (call,) = stream.get_final_completion().choices[0].message.tool_calls
    assert (call.id, call.function.arguments) == ("call-1", '{"city":"Oslo"}')


def test_the_async_client_streams_many_at_once(proxy):
    async def ask(client):
        stream = await client.chat.completions.create(model="chat", messages=HELLO, stream=True)
        return "".join([chunk.choices[0].delta.content or "" async for chunk in stream])

    async def ask_all():
        async with openai.AsyncOpenAI(base_url=f"{proxy.url}/v1", api_key=TOKEN, max_retries=0) as client:
            return await asyncio.gather(*(ask(client) for _ in range(5)))

    assert asyncio.run(ask_all()) == ["Hello ☀"] * 5


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("key", "model", "kind", "member", "value"),
    [
        ("wrong", "chat", openai.AuthenticationError, "code", "unauthorized"),
        (TOKEN, "unknown", openai.NotFoundError, "code", "model_not_found"),
        (TOKEN, "strict", openai.BadRequestError, "param", "temperature"),
        (TOKEN, "limited", openai.RateLimitError, "code", "rate_limit_exceeded"),
        (TOKEN, "down", openai.InternalServerError, "type", "server_error"),
    ],
)
def test_errors_are_raised_as_their_own_kinds(proxy, stream, key, model, kind, member, value):
    with pytest.raises(kind) as raised:
        proxy.client(key).chat.completions.create(model=model, messages=HELLO, stream=stream)
    assert getattr(raised.value, member) == value


def test_a_broken_stream_raises(proxy):
    seen = []
    with pytest.raises(openai.APIError, match="ended before its answer"):
        seen.extend(proxy.client().chat.completions.create(model="breaks", messages=HELLO, stream=True))
    assert seen[-1].choices[0].delta.content == "Hel"


def test_the_routes_are_the_models(proxy):
    assert {"chat", "fallback"} <= {model.id for model in proxy.client().models.list()}


def test_the_manuals_program_runs(proxy, capsys):
    program = (ROOT / "docs/proxy.md").read_text().split("```python")[1].split("```")[0]
    names = {}
    exec(program.replace("http://127.0.0.1:8080", proxy.url).replace("unused", TOKEN), names)
    assert capsys.readouterr().out == "chat Hello ☀\n"
    assert proxy.events(names["answer"].headers, 2)[1]["kind"] == "rating"


def test_the_package_for_node(proxy):
    variables = os.environ | {"OPENAI_BASE_URL": f"{proxy.url}/v1", "OPENAI_API_KEY": TOKEN}
    subprocess.run(["node", Path(__file__).with_name("node.test.js")], env=variables, check=True)
