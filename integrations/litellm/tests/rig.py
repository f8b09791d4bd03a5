"""A real learner, sidecar and LiteLLM proxy, with made-up providers, all on loopback."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import threading
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import yaml

MODULE_FOLDER = Path(__file__).resolve().parents[1]
DEBUG_LEARNER = MODULE_FOLDER.parents[1] / "target/debug/learner"
PATIENCE_S = 300
FETCHED_BY_DEFAULT = [
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
]
OFFLINE = {f"LITELLM_LOCAL_{name}": "True" for name in FETCHED_BY_DEFAULT} | {"LITELLM_TELEMETRY_DISABLED": "True"}
OTHER_ANSWERS = {
    "moderations": {"id": "m", "model": "m", "results": []},
    "rerank": {"id": "r", "results": [{"index": 0, "relevance_score": 1}], "meta": {}},
    "embeddings": {
        "object": "list",
        "model": "m",
        "data": [{"object": "embedding", "index": 0, "embedding": [1.0]}],
        "usage": {"prompt_tokens": 1, "total_tokens": 1},
    },
}
MASTER_KEY, SIDECAR_TOKEN = "sk-" + uuid.uuid4().hex, uuid.uuid4().hex


def eventually(probe: Callable[[], object]):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := probe()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return found


@dataclass
class Behaviour:
    failure_rate: float = 0
    status: int = 500
    message: str = "it went wrong"
    retry_after: str | None = None
    delay_s: float = 0
    first_token_delay_s: float = 0
    stream_pause_s: float = 0
    breaks_after_chunks: int | None = None


class Providers(ThreadingHTTPServer):
    """Speaks OpenAI's chat API. The first part of the path names the provider, and so does its answer."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), ProviderHandler)
        self.behaviour: dict[str, Behaviour] = defaultdict(Behaviour)
        self.hits: Counter[str] = Counter()


class ProviderHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        name = self.path.split("/")[1]
        behaviour = self.server.behaviour[name]
        self.server.hits[name] += 1
        self.retry_after = behaviour.retry_after
        time.sleep(behaviour.delay_s)
        with suppress(ConnectionError):
            if random.random() < behaviour.failure_rate:
                self.answer(behaviour.status, {"error": {"message": behaviour.message}})
            elif (endpoint := self.path.rpartition("/")[2]) in OTHER_ANSWERS:
                self.answer(200, OTHER_ANSWERS[endpoint])
            elif request.get("stream"):
                self.stream(name, behaviour)
            else:
                choice = {"index": 0, "message": {"role": "assistant", "content": name}, "finish_reason": "stop"}
                usage = {"prompt_tokens": 10, "completion_tokens": 10, "total_tokens": 20}
                self.answer(200, {"id": "c", "object": "chat.completion", "choices": [choice], "usage": usage})

    def answer(self, status, body):
        self.start(status, "application/json", json.dumps(body)).write(json.dumps(body).encode())

    def stream(self, name, behaviour):
        choices = [{"delta": {"content": name}}] * 3 + [{"delta": {}, "finish_reason": "stop"}]
        chunks = [{"id": "c", "object": "chat.completion.chunk", "choices": [{"index": 0, **c}]} for c in choices]
        events = [f"data: {json.dumps(chunk)}\n\n" for chunk in chunks] + ["data: [DONE]\n\n"]
        self.start(200, "text/event-stream", "".join(events))
        self.close_connection = behaviour.breaks_after_chunks is not None
        time.sleep(behaviour.first_token_delay_s)
        for event in events[: behaviour.breaks_after_chunks]:
            self.wfile.write(event.encode())
            time.sleep(behaviour.stream_pause_s)

    def start(self, status, content_type, body):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(body)))
        if self.retry_after:
            self.send_header("retry-after", self.retry_after)
        self.end_headers()
        return self.wfile

    def log_message(self, *_):
        pass


class Server:
    """A process that logs the URL that it bound."""

    def __init__(self, stack: ExitStack, log: Path, arguments: list, environment: dict[str, str], token: str):
        self.log_path = log
        with log.open("w") as file:
            self.process = subprocess.Popen(arguments, env=environment, cwd=log.parent, stdout=file, stderr=file)
        stack.callback(self.process.wait)
        stack.callback(self.process.kill)
        self.url = eventually(self._bound_url)[1]
        headers = {"authorization": f"Bearer {token}"}
        self.http = stack.enter_context(
            httpx.Client(base_url=self.url, headers=headers, timeout=PATIENCE_S, trust_env=False)
        )

    def log(self) -> str:
        return self.log_path.read_text()

    def _bound_url(self):
        assert self.process.poll() is None, self.log()
        return re.search(r"(?:listening|running) on (http://127\.0\.0\.1:\d+)\s", self.log())


@dataclass
class Rig:
    providers: Providers
    learner: Server
    sidecar: Server
    proxy: Server

    def chat(self, group: str, headers: dict[str, str] | None = None, **fields) -> httpx.Response:
        return self.proxy.http.post("/v1/chat/completions", json=question(group, **fields), headers=headers)


def question(group: str, **fields) -> dict:
    return {"model": group, "messages": [{"role": "user", "content": uuid.uuid4().hex}], **fields}


@contextmanager
def running(
    folder: Path, groups: dict[str, dict[str, dict]], timeout_s: float, learner_binary: Path = DEBUG_LEARNER
) -> Iterator[Rig]:
    """Starts everything on the sample config. `groups` gives each arm's own `litellm_params` and `model_info`.

    The provider behind arm `a` of group `g` is called `g-a`. Groups named `plain…` are left to LiteLLM.
    """
    with ExitStack() as stack:
        providers = stack.enter_context(Providers())
        threading.Thread(target=providers.serve_forever, daemon=True).start()
        stack.callback(providers.shutdown)
        own = {"BANDIT_LISTEN": "127.0.0.1:0", "GATEWAY_LISTEN": "127.0.0.1:0", "GATEWAY_API_TOKEN": SIDECAR_TOKEN}
        learner = Server(stack, folder / "learner.log", [learner_binary, "serve"], own, "none")
        arguments = [learner_binary, "sidecar", "--learner-url", learner.url]
        sidecar = Server(stack, folder / "sidecar.log", arguments, own, SIDECAR_TOKEN)

        shutil.copy(MODULE_FOLDER / "pointsman.py", folder)
        (folder / "config.yaml").write_text(yaml.safe_dump(config(groups, providers.server_port, sidecar.url)))
        environment = {
            "PATH": os.environ["PATH"],
            **OFFLINE,
            "LITELLM_MASTER_KEY": MASTER_KEY,
            "GATEWAY_API_TOKEN": SIDECAR_TOKEN,
            "POINTSMAN_SIDECAR_URL": sidecar.url,
            "POINTSMAN_TIMEOUT_S": str(timeout_s),
        }
        litellm = Path(sys.executable).with_name("litellm")
        arguments = [litellm, "--config", "config.yaml", "--host", "127.0.0.1", "--port", "0"]
        yield Rig(providers, learner, sidecar, Server(stack, folder / "proxy.log", arguments, environment, MASTER_KEY))


def config(groups: dict[str, dict[str, dict]], providers_port: int, sidecar_url: str) -> dict:
    sample = yaml.safe_load((MODULE_FOLDER / "config.yaml").read_text())
    sample["model_list"] = [
        {
            "model_name": group,
            "litellm_params": {
                "model": "openai/made-up",
                "api_key": "none",
                "api_base": f"http://127.0.0.1:{providers_port}/{group}-{arm}",
                **{name: value for name, value in params.items() if name != "model_info"},
            },
            "model_info": {} if group.startswith("plain") else {"pointsman_arm": arm, **params.get("model_info", {})},
        }
        for group, arms in groups.items()
        for arm, params in arms.items()
    ]
    # Otherwise LiteLLM would steer away from failures too, and take the credit.
    sample["router_settings"]["disable_cooldowns"] = True
    sample["litellm_settings"] |= {"cache": True, "cache_params": {"type": "local", "mode": "default_off"}}
    sample["general_settings"]["pass_through_endpoints"][0]["target"] = f"{sidecar_url}/v1/feedback"
    return sample
