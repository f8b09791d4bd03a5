"""Names a request's session and its rater."""

import base64
import hashlib
import json
import os
import re
import secrets
from typing import Any

from pointsman.litellm.request import Request, metadata_of
from pointsman.wire import Json

ID_WITH_RATER = re.compile(r"[0-9a-f]{32}-([0-9a-f]{16})")


def session_of(request: Request) -> str | None:
    """Two API keys that use the same id have a session each. An id that LiteLLM made up lasts for one request."""
    metadata = metadata_of(request)
    session_id = request.get("litellm_session_id") or metadata.get("session_id")
    if not session_id or metadata.get("litellm_session_id_generated"):
        return None
    return _digest(metadata.get("user_api_key_hash"), session_id)


def rater_of(api_key: Any) -> str | None:
    """The rater is the API key's user or, for an admin's or a shared key, the end user that the request names."""
    salt = os.environ.get("LITELLM_MASTER_KEY")
    if api_key.user_id and api_key.user_role != "proxy_admin":
        return _digest(salt, "user", api_key.user_id)[:16]
    return _digest(salt, "end user", api_key.end_user_id)[:16] if api_key.end_user_id else None


def decision_id_for(rater: str | None) -> str | None:
    """An id that includes the rater, since ratings come without an API key. The envelope's signature protects it."""
    return rater and f"{secrets.token_hex(16)}-{rater}"


def name_rater(feedback: Json) -> None:
    """Sets `rater` from the decision id. Malformed or forged feedback is left for the sidecar to refuse."""
    try:
        claims = feedback if feedback.get("decision_id") else _claims_of(feedback["envelope"])
        named = ID_WITH_RATER.fullmatch(claims["decision_id"])
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        return
    if named:
        feedback["rater"] = named[1]


def _claims_of(envelope: str) -> Any:
    return json.loads(base64.urlsafe_b64decode(envelope.split(".")[1] + "=="))


def _digest(*parts: object) -> str:
    """A hash, so that the name is valid for the sidecar whatever a client put in the parts."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
