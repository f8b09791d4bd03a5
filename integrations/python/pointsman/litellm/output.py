"""Looks for output in an answer or a chunk, since a status of 200 is no proof of any."""

import re
from collections.abc import Mapping
from typing import Any

from pointsman.faults import Fault

OUTPUTS = (
    "arguments",
    "audio",
    "content",
    "function_call",
    "images",
    "provider_specific_fields",
    "reasoning_content",
    "refusal",
    "text",
    "thinking_blocks",
    "tool_calls",
)
TEXT_KINDS = (None, "message", "output_text", "text")
OUT_OF_TOKENS = {"length", "max_tokens", "max_output_tokens"}
FILTERED = {"content_filter", "refusal"}
# Providers, and LiteLLM itself, send these events before the model has produced anything.
PREAMBLES = {
    "content_block_start",
    "message_start",
    "ping",
    "response.content_part.added",
    "response.created",
    "response.in_progress",
    "response.output_item.added",
    "response.queued",
}
EVENT_NAME = re.compile(r"^event: ?(\S+)", re.MULTILINE)


def is_preamble(chunk: Any) -> bool:
    """Whether a stream's first token is still to come after this chunk. A chunk of an unknown form is a token."""
    if isinstance(chunk, bytes | str):
        names = EVENT_NAME.findall(chunk.decode(errors="replace") if isinstance(chunk, bytes) else chunk)
        return bool(names) and PREAMBLES.issuperset(names)
    if (choices := _field(chunk, "choices")) is not None:
        return not _has_output([_field(choice, "delta") or choice for choice in choices])
    kind = _field(chunk, "type")
    return getattr(kind, "value", kind) in PREAMBLES


def fault_if_empty(response: Any, has_token_limit: bool) -> Fault | None:
    """Knows chat and text completions, messages, responses and embeddings. Other answers pass."""
    if (choices := _field(response, "choices")) is not None:
        outputs = [_field(choice, "message") or choice for choice in choices]
        endings = {_field(choice, "finish_reason") for choice in choices}
    elif _field(response, "type") == "message":
        outputs, endings = _field(response, "content"), {_field(response, "stop_reason")}
    elif _field(response, "object") == "response" and _field(response, "status") in ("completed", "incomplete"):
        outputs, endings = _field(response, "output"), {_field(_field(response, "incomplete_details"), "reason")}
    else:
        return Fault() if type(response).__name__ == "EmbeddingResponse" and not response.data else None
    if _has_output(outputs) or (has_token_limit and endings & OUT_OF_TOKENS):
        return None
    return Fault(400) if endings & FILTERED else Fault()


def _has_output(part: Any) -> bool:
    if not part or isinstance(part, str):
        return bool(part)
    if isinstance(part, list):
        return any(map(_has_output, part))
    # A block of any other kind, such as a tool call, is output whatever it holds.
    if _field(part, "type") not in TEXT_KINDS:
        return True
    nested = ("content", "provider_specific_fields")
    return any((_has_output if name in nested else bool)(_field(part, name)) for name in OUTPUTS)


def _field(holder: Any, name: str) -> Any:
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
