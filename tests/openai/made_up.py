"""An upstream that speaks OpenAI's chat API. The model that it is asked for says how it behaves."""

import json
from http.server import BaseHTTPRequestHandler

USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
ERRORS = {
    "down": (500, {"message": "It is down.", "type": "server_error"}),
    "limited": (429, {"message": "Slow down.", "type": "requests", "code": "rate_limit_exceeded"}),
    "strict": (400, {"message": "Bad temperature.", "type": "invalid_request_error", "param": "temperature"}),
}


class MadeUp(BaseHTTPRequestHandler):
    """It calls the first tool on offer, repeats a tool's result, and otherwise says hello."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if request["model"] in ERRORS:
            status, error = ERRORS[request["model"]]
            return self.answer(status, "application/json", json.dumps({"error": error}))
        last = request["messages"][-1]
        if "tools" in request and last["role"] != "tool":
            name, parts, reason = request["tools"][0]["function"]["name"], ['{"city":', '"Oslo"}'], "tool_calls"
            call = {"id": "call-1", "type": "function", "function": {"name": name, "arguments": ""}}
            deltas = [{"tool_calls": [{"index": 0, **call}]}]
            deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": part}}]} for part in parts]
            message = {"tool_calls": [call | {"function": {"name": name, "arguments": "".join(parts)}}]}
        else:
            parts, reason = ["It is ", last["content"]] if last["role"] == "tool" else ["Hel", "lo ☀"], "stop"
            deltas, message = [{"content": part} for part in parts], {"content": "".join(parts)}
        common = {"id": "c-1", "created": 1, "model": request["model"]}
        if request.get("stream"):
            return self.stream(request, common | {"object": "chat.completion.chunk"}, deltas, reason)
        choice = {"index": 0, "message": {"role": "assistant", "content": None} | message, "finish_reason": reason}
        whole = common | {"object": "chat.completion", "choices": [choice], "usage": USAGE}
        self.answer(200, "application/json", json.dumps(whole))

    def stream(self, request, common, deltas, reason):
        choices = [{"delta": delta, "finish_reason": None} for delta in [{"role": "assistant"}, *deltas]]
        choices.append({"delta": {}, "finish_reason": reason})
        chunks = [common | {"choices": [{"index": 0, **choice}]} for choice in choices]
        if request.get("stream_options", {}).get("include_usage"):
            chunks = [chunk | {"usage": None} for chunk in chunks] + [common | {"choices": [], "usage": USAGE}]
        events = [f"data: {json.dumps(chunk, ensure_ascii=False)}\n\n" for chunk in chunks] + ["data: [DONE]\n\n"]
        self.answer(200, "text/event-stream", "".join(events[:2] if request["model"] == "breaks" else events))

    def answer(self, status, content_type, body):
        self.send_response(status)
        self.send_header("content-type", content_type)
        if status == 429:
            self.send_header("retry-after", "1")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
