"""Made-up providers on loopback."""

import json
import random
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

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


@dataclass
class Behaviour:
    failure_rate: float = 0
    status: int = 500
    message: str = "it went wrong"
    code: str | None = None
    says: dict | None = None  # In place of the provider's name
    finish_reason: str = "stop"
    gate: threading.Event | None = None  # Holds every call until it is set
    retry_after: str | None = None
    delay_s: float = 0
    first_token_delay_s: float = 0
    stream_pause_s: float = 0
    breaks_after_chunks: int | None = None


class Providers(ThreadingHTTPServer):
    """Speaks OpenAI's chat API. The first part of the path names the provider, and so does its answer."""

    daemon_threads = True
    request_queue_size = 256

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
        if behaviour.gate:
            behaviour.gate.wait()
        says = {"content": name} if behaviour.says is None else behaviour.says
        with suppress(ConnectionError):
            if random.random() < behaviour.failure_rate:
                self.answer(behaviour.status, {"error": {"message": behaviour.message, "code": behaviour.code}})
            elif (endpoint := self.path.rpartition("/")[2]) in OTHER_ANSWERS:
                self.answer(200, OTHER_ANSWERS[endpoint])
            elif request.get("stream"):
                self.stream(says, behaviour)
            else:
                choice = {
                    "index": 0,
                    "message": {"role": "assistant", **says},
                    "finish_reason": behaviour.finish_reason,
                }
                usage = {"prompt_tokens": 10, "completion_tokens": 10, "total_tokens": 20}
                self.answer(200, {"id": "c", "object": "chat.completion", "choices": [choice], "usage": usage})

    def answer(self, status, body):
        self.start(status, "application/json", json.dumps(body)).write(json.dumps(body).encode())

    def stream(self, says, behaviour):
        choices = [{"delta": says}] * 3 + [{"delta": {}, "finish_reason": behaviour.finish_reason}]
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


@contextmanager
def serving() -> Iterator[Providers]:
    with Providers() as providers:
        threading.Thread(target=providers.serve_forever, daemon=True).start()
        try:
            yield providers
        finally:
            providers.shutdown()
