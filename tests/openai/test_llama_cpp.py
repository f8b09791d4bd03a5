"""The proxy in front of llama.cpp's server, which runs a real model."""

import json
import re
import subprocess
import uuid

import openai
import pytest
from conftest import ROOT, TOKEN, arm, eventually, get

KEY = uuid.uuid4().hex
FRANCE = {"messages": [{"role": "user", "content": "What is the capital of France?"}], "temperature": 0}


@pytest.fixture(scope="module")
def llama_url(tmp_path_factory):
    log = tmp_path_factory.mktemp("llama") / "log"
    flags = ["--host", "127.0.0.1", "--port", "0", "--api-key", KEY, "--ctx-size", "4096", "--parallel", "1"]
    command = ["llama-server", "--model", ROOT / "target/smollm2.gguf", "--threads", "1", *flags]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            url = eventually(lambda: re.search(r"listening on (http://[\d.:]+)", log.read_text()))[1]
            eventually(lambda: get(f"{url}/health"))
            yield url
        finally:
            process.kill()


@pytest.fixture(scope="module")
def llama_proxy(start_proxy, llama_url, made_up_url):
    url, right, wrong = f"{llama_url}/v1", 'api_key_env = "RIGHT"', 'api_key_env = "WRONG"'
    routes = [
        arm("chat", url, "smol", right),
        *[arm("locked", url, "locked", wrong), arm("locked", url, "smol", f"{right}\nweight = 0")],
        *[arm("long", url, "smol", right), arm("long", made_up_url, "chat", "weight = 0")],
    ]
    return start_proxy("".join(routes), RIGHT=KEY, WRONG="not-the-key")


def cost(usage) -> int:
    return usage.prompt_tokens + 1000 * usage.completion_tokens


def test_it_answers_and_is_priced_by_its_usage(llama_proxy):
    raw = llama_proxy.client().chat.completions.with_raw_response.create(model="chat", max_tokens=12, **FRANCE)
    assert "Paris" in raw.parse().choices[0].message.content
    assert llama_proxy.events(raw.headers)[0]["cost_usd"] == cost(raw.parse().usage)


def test_its_stream_is_priced_though_the_client_sees_no_usage(llama_proxy, llama_url):
    request = {"model": "chat", "max_tokens": 12, "stream": True, **FRANCE}
    direct = openai.OpenAI(base_url=f"{llama_url}/v1", api_key=KEY).chat.completions
    stream = llama_proxy.client().chat.completions.create(**request)
    relayed = list(stream)
    assert [chunk.choices for chunk in relayed] == [chunk.choices for chunk in direct.create(**request)]
    assert not any("usage" in chunk.to_dict() for chunk in relayed)
    *_, last = direct.create(**request, stream_options={"include_usage": True})
    assert llama_proxy.events(stream.response.headers)[0]["cost_usd"] == cost(last.usage)


def test_a_wrong_key_counts_once_another_arm_has_served(llama_proxy):
    raw = llama_proxy.client().chat.completions.with_raw_response.create(model="locked", max_tokens=2, **FRANCE)
    learned = [(event["kind"], event["arm"]) for event in llama_proxy.events(raw.headers, 2)]
    assert learned == [("failed_attempt", "locked"), ("completion", "smol")]


@pytest.mark.parametrize("stream", [False, True])
def test_a_prompt_beyond_its_context_falls_back_and_is_not_held_against_it(llama_proxy, stream):
    request = {"messages": [{"role": "user", "content": "word " * 5000}], "stream": stream}
    with pytest.raises(openai.BadRequestError, match="context size"):
        llama_proxy.client().chat.completions.create(model="chat", **request)
    with llama_proxy.client().chat.completions.with_streaming_response.create(model="long", **request) as raw:
        raw.read()
    assert llama_proxy.events(raw.headers)[0]["kind"] == "completion"


def test_a_hang_up_stops_its_generating(llama_proxy, llama_url):
    def slot():
        return json.loads(get(f"{llama_url}/slots", KEY))[0]

    endless = {"stream": True, "max_tokens": 4000, "extra_body": {"ignore_eos": True}}
    with llama_proxy.client().chat.completions.create(model="chat", **endless, **FRANCE) as stream:
        next(stream)
        assert slot()["is_processing"]
    eventually(lambda: not slot()["is_processing"])
    assert slot()["next_token"][0]["n_decoded"] < 4000
    assert 'route="chat",arm="smol",outcome="abandoned"} 1' in get(f"{llama_proxy.url}/metrics", TOKEN)
