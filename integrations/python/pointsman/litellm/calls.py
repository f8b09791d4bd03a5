"""The client requests under way, found again in each hook by an id in their metadata."""

import asyncio
import uuid
from collections import Counter

from pointsman.async_client import AsyncClient
from pointsman.litellm.call import Call
from pointsman.litellm.request import Request, callers_timeout_s, is_routable, metadata_of

# LiteLLM's own call id will not do, since clients can set it.
CALL_ID = "pointsman_call_id"
# LiteLLM logs a stream, which gives its cost, only after the request has ended.
STREAM_LOG_WAIT_S = 120


class Calls:
    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self._by_id: dict[str, Call] = {}
        self._load: Counter[str] = Counter()

    def open(self, request: Request, rater: str | None) -> None:
        """Tracks the request until the task that serves it ends, since some endings fire no hook."""
        metadata = metadata_of(request)
        metadata.pop(CALL_ID, None)
        if is_routable(request) and (task := asyncio.current_task()):
            call_id = metadata[CALL_ID] = uuid.uuid4().hex
            self._by_id[call_id] = Call(self._client, self._load, rater, callers_timeout_s(request))
            task.add_done_callback(lambda _: self._end(call_id))

    def find(self, request: Request) -> Call | None:
        metadata = metadata_of(request)
        # A mirrored request copies the metadata of the real one.
        return None if metadata.get("is_silent_experiment") else self._by_id.get(str(metadata.get(CALL_ID)))

    def _end(self, call_id: str) -> None:
        call = self._by_id[call_id]
        call.hold([])
        if call.attempt and call.attempt.is_stream:
            asyncio.get_running_loop().call_later(STREAM_LOG_WAIT_S, self._forget, call_id)
        else:
            self._forget(call_id)

    def _forget(self, call_id: str) -> None:
        call = self._by_id.pop(call_id)
        call.hold([])
        if call.attempt and call.attempt.answered:
            # Some endpoints, such as moderations, skip the hook for headers.
            self._client.in_background(call.settle())
            return
        if call.attempt and call.attempt.is_stream:
            self._client.count_unreported("stream that LiteLLM never logged")
        call.release()
