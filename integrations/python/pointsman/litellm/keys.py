"""Names the key under which a request is learned."""

import re
from collections import defaultdict
from collections.abc import Mapping
from urllib.parse import quote

from pointsman.litellm.complaints import complain
from pointsman.litellm.deployments import Deployment
from pointsman.litellm.request import Request, metadata_of

FIELD = re.compile(r"\{([^{}]*)\}")
TEMPLATE = re.compile(r"([^{}]|\{group\}|\{metadata(\.[^{}./]+)+\})+")
MAX_VALUE_LENGTH = 64
MAX_KEY_BYTES = 256
# Clients choose these keys, and must not be able to fill the learner with them.
MAX_KEYS_OF_A_GROUP = 1000


class Keys:
    def __init__(self) -> None:
        self._of_group: defaultdict[str, set[str]] = defaultdict(set)

    def of(self, deployments: list[Deployment], request: Request) -> str:
        """The group's name, or what its `pointsman_key` makes of it. A wildcard's group is the model asked for."""
        configured = deployments[0].group
        template = _template_of(deployments)
        group = str(metadata_of(request).get("model_group", configured)) if "*" in configured else configured
        key = _filled(template, group, request)
        known = self._of_group[configured]
        if key not in known and len(known) >= MAX_KEYS_OF_A_GROUP:
            complain(f"{configured} has {MAX_KEYS_OF_A_GROUP} keys, so further ones are learned as their parent")
        elif key and key.isprintable() and len(key.encode()) <= MAX_KEY_BYTES:
            known.add(key)
            return key
        return _filled(template, configured, {}) or configured


def _template_of(deployments: list[Deployment]) -> str:
    template = next((str(each.info["pointsman_key"]) for each in deployments if "pointsman_key" in each.info), None)
    if template is None or TEMPLATE.fullmatch(template):
        return template or "{group}"
    complain(
        f"the pointsman_key {template!r} of {deployments[0].group} is ignored: "
        "its fields can be {group} and {metadata.NAME}"
    )
    return "{group}"


def _filled(template: str, group: str, request: Request) -> str:
    """Fills in the template. It stops at the first part that the request has no value for, giving a parent key."""
    parts = []
    for part in template.split("/"):
        pieces = FIELD.split(part)
        values = [group if field == "group" else _value_of(field, request) for field in pieces[1::2]]
        if not all(values):
            break
        pieces[1::2] = values
        parts.append("".join(pieces))
    return "/".join(parts)


def _value_of(field: str, request: Request) -> str:
    # On some endpoints `metadata` is the client's alone, and the proxy's notes are apart from it.
    for found in (metadata_of(request), request.get("metadata")):
        for name in field.split(".")[1:]:
            found = found.get(name) if isinstance(found, Mapping) else None
        if isinstance(found, str | int) and len(str(found)) <= MAX_VALUE_LENGTH:
            return quote(str(found), safe="", errors="replace")
    return ""
