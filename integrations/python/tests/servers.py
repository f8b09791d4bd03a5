"""A real learner and sidecar on loopback. `LEARNER_BIN` names the binary, if it is not the debug build."""

import os
import re
import signal
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

LEARNER = Path(os.environ.get("LEARNER_BIN") or Path(__file__).parents[3] / "target/debug/learner").resolve()
PATIENCE_S = float(os.environ.get("PATIENCE_S", 300))
SIDECAR_TOKEN = uuid.uuid4().hex


def eventually(probe: Callable[[], object]):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := probe()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return found


class Server:
    """A process that logs the address that it bound."""

    def __init__(self, stack: ExitStack, log: Path, arguments: list, environment: dict[str, str], token: str):
        self.log_path = log
        with log.open("w") as file:
            self.process = subprocess.Popen(arguments, env=environment, cwd=log.parent, stdout=file, stderr=file)
        stack.callback(self.process.wait)
        stack.callback(self.process.kill)
        self.url = "http://" + eventually(self._bound_address)[1]
        headers = {"authorization": f"Bearer {token}"}
        self.http = stack.enter_context(
            httpx.Client(base_url=self.url, headers=headers, timeout=PATIENCE_S, trust_env=False)
        )

    def log(self) -> str:
        return self.log_path.read_text()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def _bound_address(self):
        assert self.process.poll() is None, self.log()
        return re.search(
            r'(?:(?:listening|running) on http://|"Listening on" address=)(127\.0\.0\.1:\d+)\s', self.log()
        )


def start_learner_and_sidecar(stack: ExitStack, folder: Path) -> tuple[Server, Server]:
    settings = {"BANDIT_LISTEN": "127.0.0.1:0", "GATEWAY_LISTEN": "127.0.0.1:0", "GATEWAY_API_TOKEN": SIDECAR_TOKEN}
    learner = Server(stack, folder / "learner.log", [LEARNER, "serve"], settings, "none")
    arguments = [LEARNER, "sidecar", "--learner-url", learner.url]
    return learner, Server(stack, folder / "sidecar.log", arguments, settings, SIDECAR_TOKEN)


def set_control(learner: Server, key: str, **fields) -> None:
    learner.http.post("/policy/admin/set", json={"key": key, **fields}).raise_for_status()


def decision_events(learner: Server, decision_id: str, count: int) -> list[dict]:
    """A decision's events, once there are that many."""

    def fetch():
        return learner.http.get(f"/policy/decisions/{decision_id}").json().get("events", [])

    eventually(lambda: len(fetch()) >= count)
    return fetch()


def key_pulls(learner: Server, key: str) -> dict[str, int]:
    arms = learner.http.get("/policy/parameters").json()["keys"].get(key, {"arms": {}})["arms"]
    return {name: arm["pulls"] for name, arm in arms.items()}
