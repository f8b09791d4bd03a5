"""The exceptions that real libraries raise are sorted by what the provider did."""

import asyncio
import socket
import urllib.request

import aiohttp
import botocore.exceptions
import httpx
import openai
import pytest
import requests
from pointsman import Fault
from providers import Behaviour, serving


def with_openai(url, timeout_s):
    with openai.OpenAI(base_url=url, api_key="none", max_retries=0, timeout=timeout_s) as client:
        client.chat.completions.create(model="m", messages=[])


def with_httpx(url, timeout_s):
    httpx.post(url, json={}, timeout=timeout_s).raise_for_status()


def with_requests(url, timeout_s):
    requests.post(url, json={}, timeout=timeout_s).raise_for_status()


def with_urllib(url, timeout_s):
    urllib.request.urlopen(url, b"{}", timeout_s)


def with_aiohttp(url, timeout_s):
    async def post():
        async with aiohttp.request("POST", url, json={}, timeout=aiohttp.ClientTimeout(timeout_s)) as response:
            response.raise_for_status()

    asyncio.run(post())


@pytest.fixture(scope="module")
def providers():
    with serving() as started:
        started.behaviour["limited"] = Behaviour(failure_rate=1, status=429, retry_after="7")
        started.behaviour["broken"] = Behaviour(failure_rate=1, status=503)
        started.behaviour["stalled"] = Behaviour(delay_s=600)
        started.behaviour["overfed"] = Behaviour(failure_rate=1, status=400, code="context_length_exceeded")
        yield started


def fault(call, port: int, provider: str, timeout_s: float = 300) -> Fault | None:
    try:
        call(f"http://127.0.0.1:{port}/{provider}", timeout_s)
    except Exception as error:
        return Fault.of(error)
    pytest.fail("the call succeeded")


@pytest.mark.parametrize("call", [with_openai, with_httpx, with_requests, with_urllib, with_aiohttp])
def test_statuses_timeouts_and_refused_connections(providers, call, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    assert fault(call, providers.server_port, "limited") == Fault(429, 7)
    assert fault(call, providers.server_port, "broken") == Fault(503)
    assert fault(call, providers.server_port, "stalled", timeout_s=0.1) == Fault()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert fault(call, closed.getsockname()[1], "gone") == Fault()


def test_an_oversized_prompt_is_the_callers_fault(providers):
    assert fault(with_openai, providers.server_port, "overfed").is_callers


def test_botocores_status_is_found():
    assert Fault.of(botocore.exceptions.ClientError({"ResponseMetadata": {"HTTPStatusCode": 429}}, "Invoke")) == Fault(
        429
    )


@pytest.mark.parametrize("error", [KeyError("choices"), FileNotFoundError("prompt.txt"), ValueError()])
def test_other_exceptions_are_no_providers(error):
    assert Fault.of(error) is None
