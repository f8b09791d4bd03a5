"""A real `learner proxy` with its own learner, on loopback."""

import json
import subprocess
import threading
import time
import urllib.request
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from http.server import ThreadingHTTPServer
from pathlib import Path

import openai
import pytest
from made_up import ERRORS, MadeUp

ROOT = Path(__file__).resolve().parents[2]
TOKEN = uuid.uuid4().hex
PATIENCE_S = 120


def eventually(probe: Callable[[], object]):
    deadline = time.monotonic() + PATIENCE_S
    while True:
        with suppress(OSError):
            if found := probe():
                return found
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


def get(url: str, token: str = "") -> str:
    with urllib.request.urlopen(urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})) as answer:
        return answer.read().decode()


def arm(route: str, url: str, model: str, more: str = "") -> str:
    """Its cost in dollars is its prompt's tokens, and a thousand times its answer's."""
    price = "usd_per_million = { input = 1e6, output = 1e9 }"
    return f'[[routes.{route}]]\nurl = "{url}"\nmodel = "{model}"\n{price}\n{more}\n'


@dataclass
class Proxy:
    url: str
    learner_url: str

    def client(self, key: str = TOKEN) -> openai.OpenAI:
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=key, max_retries=0)

    def events(self, headers, count: int = 1) -> list[dict]:
        """What the learner holds of an answer's decision, once that is `count` events."""
        url = f"{self.learner_url}/policy/decisions/{headers['x-pointsman-decision-id']}"
        return eventually(lambda: len(events := json.loads(get(url))["events"]) == count and events)


@pytest.fixture(scope="session")
def start_proxy(tmp_path_factory):
    with ExitStack() as stack:

        def start(routes: str, **variables: str) -> Proxy:
            folder = tmp_path_factory.mktemp("proxy")
            (folder / "routes.toml").write_text(routes)
            variables |= {"GATEWAY_LISTEN": "127.0.0.1:0", "BANDIT_LISTEN": "127.0.0.1:0", "GATEWAY_API_TOKEN": TOKEN}
            command = [ROOT / "target/debug/learner", "proxy", "routes.toml"]
            process = subprocess.Popen(command, cwd=folder, env=variables, stdout=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return Proxy(*(process.stdout.readline().split()[-1] for _ in range(2)))

        yield start


@pytest.fixture(scope="session")
def made_up_url():
    with ThreadingHTTPServer(("127.0.0.1", 0), MadeUp) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


@pytest.fixture(scope="session")
def proxy(start_proxy, made_up_url) -> Proxy:
    """Each of the made-up models is a route. `fallback` tries one that is down, and then one that works."""
    routes = [arm(model, made_up_url, model) for model in ["chat", "breaks", *ERRORS]]
    routes += [arm("fallback", made_up_url, "down"), arm("fallback", made_up_url, "chat", "weight = 0")]
    return start_proxy("".join(routes))
