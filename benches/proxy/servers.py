"""Starts the upstream and the three proxies, and reads their use of processor time and memory."""

import json
import os
import secrets
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

KEY = "sk-" + secrets.token_hex(16)
CHAT = "/v1/chat/completions"
CORES = len(os.sched_getaffinity(0))
START_PATIENCE_S = 300
LITELLM_FETCHES = ["MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES"]


@dataclass
class Server:
    port: int
    process: subprocess.Popen[bytes]

    def call(self, path: str, body: bytes | None = None) -> str:
        headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
        request = urllib.request.Request(f"http://127.0.0.1:{self.port}{path}", body, headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as answer:
            return str(answer.read().decode())

    def cpu_seconds(self) -> float:
        return sum(int(stat[11]) + int(stat[12]) for _, stat in self._processes()) / os.sysconf("SC_CLK_TCK")

    def memory_mb(self) -> float:
        """Resident, with pages that processes share counted once."""
        rollups = [(folder / "smaps_rollup").read_text() for folder, _ in self._processes()]
        return sum(int(rollup.split("Pss:")[1].split()[0]) for rollup in rollups) * 1024 / 1e6

    def _processes(self) -> Iterator[tuple[Path, list[str]]]:
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                stat = (folder / "stat").read_text().rpartition(")")[2].split()
                if int(stat[2]) == self.process.pid and stat[0] != "Z":
                    yield folder, stat


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def running(command: list[str], port: int, files: dict[str, str], variables: dict[str, str]) -> Iterator[Server]:
    """Runs a command in a scratch folder that holds `files`, and waits until it serves a request."""
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        environment = {"PATH": os.environ["PATH"], "HOME": folder} | variables
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log, process_group=0)
        try:
            server, deadline = Server(port, process), time.monotonic() + START_PATIENCE_S
            while not answers(server):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"{command[0]} did not start:\n{Path(log.name).read_text()[-2000:]}")
                time.sleep(0.1)
            yield server
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def answers(server: Server) -> bool:
    with suppress(OSError):
        return "token" in server.call(CHAT, b'{"model":"chat","messages":[{"role":"user","content":"hi"}]}')
    return False


@contextmanager
def upstream() -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        source, binary, port = Path(__file__).with_name("upstream.rs"), f"{folder}/upstream", free_port()
        subprocess.run(["rustc", "--edition", "2024", "-O", "-o", binary, source], check=True)
        with running([binary, f"127.0.0.1:{port}"], port, {}, {}) as server:
            yield server


@contextmanager
def nginx(behind: Server) -> Iterator[Server]:
    port = free_port()
    temporary = "".join(f"{use}_temp_path {use};" for use in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
    config = f"""
        daemon off; pid pid; worker_processes {CORES};
        events {{ worker_connections 8192; }}
        http {{
            {temporary}
            access_log off; keepalive_requests 10000000; client_body_buffer_size 256k;
            upstream models {{ server 127.0.0.1:{behind.port}; keepalive 64; keepalive_requests 10000000; }}
            server {{
                listen 127.0.0.1:{port} reuseport;
                location / {{
                    proxy_pass http://models;
                    proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off;
                }}
            }}
        }}"""
    with running(["nginx", "-p", ".", "-c", "conf", "-e", "stderr"], port, {"conf": config}, {}) as server:
        yield server


@contextmanager
def pointsman(learner: Path, behind: Server) -> Iterator[Server]:
    """With two priced arms, a token, a state folder, and its own learner on SQLite."""
    port = free_port()
    arm = f"""[[routes.chat]]
        url = "http://127.0.0.1:{behind.port}/v1"
        model = "small"
        api_key_env = "GATEWAY_API_TOKEN"
        usd_per_million = {{ input = 0.15, output = 0.65 }}
    """
    routes = f'{arm}name = "east"\n{arm}name = "west"\n'
    variables = {
        "GATEWAY_LISTEN": f"127.0.0.1:{port}",
        "GATEWAY_API_TOKEN": KEY,
        "BANDIT_LISTEN": "127.0.0.1:0",
        "BANDIT_HISTORY_MAX_EVENTS": "100000000",
    }
    with running([str(learner), "proxy", "routes.toml"], port, {"routes.toml": routes}, variables) as server:
        yield server


@contextmanager
def litellm(program: Path, behind: Server) -> Iterator[Server]:
    """With the same two arms and a master key, and no database or callbacks."""
    port = free_port()
    parameters = {"model": "openai/small", "api_base": f"http://127.0.0.1:{behind.port}/v1", "api_key": KEY}
    priced = {**parameters, "input_cost_per_token": 1.5e-7, "output_cost_per_token": 6.5e-7}
    arms = [{"model_name": "chat", "litellm_params": priced, "model_info": {"id": id}} for id in ["east", "west"]]
    config = json.dumps({"model_list": arms, "general_settings": {"master_key": KEY}})
    variables = {f"LITELLM_LOCAL_{name}": "True" for name in LITELLM_FETCHES}
    variables |= {"LITELLM_TELEMETRY_DISABLED": "True", "LITELLM_LOG": "ERROR", "LITELLM_MODE": "PRODUCTION"}
    flags = ["--config", "config.yaml", "--host", "127.0.0.1", "--port", str(port), "--num_workers", str(CORES)]
    with running([str(program), *flags], port, {"config.yaml": config}, variables) as server:
        yield server
