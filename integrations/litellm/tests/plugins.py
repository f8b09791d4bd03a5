"""What the tests load into a proxy beside the module."""

import asyncio
import json
import time

import litellm
from litellm.integrations.custom_logger import CustomLogger
from litellm.proxy._types import UserAPIKeyAuth


async def authenticate(request, api_key):
    """Stands in for a database of keys: `sk-user-NAME`, `sk-team-NAME`, `sk-region-NAME`, or else an admin's."""
    kind, _, name = api_key.removeprefix("sk-").partition("-")
    field = {"user": "user_id", "team": "team_id", "region": "allowed_model_region"}.get(kind)
    fields = {field: name, "user_role": "internal_user"} if field else {"user_role": "proxy_admin"}
    return UserAPIKeyAuth(api_key=api_key, **fields)


class Recorder(CustomLogger):
    async def async_log_success_event(self, kwargs, response_obj, start_time, end_time):
        if kwargs["standard_logging_object"]["model_group"] == "logged":
            notes = kwargs["standard_logging_object"]["metadata"]["spend_logs_metadata"]
            print(f"logged {json.dumps(notes)}\n", end="", flush=True)


def block_turns(count):
    """Makes each of the event loop's next turns take a second."""
    if count:
        asyncio.get_running_loop().call_soon(lambda: (time.sleep(1), block_turns(count - 1)))


class Meddler(CustomLogger):
    """Blocks the event loop on request, and makes the router ignore what the module leaves of the group `defied`."""

    async def async_pre_call_hook(self, user_api_key_dict, cache, data, call_type):
        if restorer not in litellm.callbacks:
            litellm.callbacks.append(restorer)

    async def async_filter_deployments(self, model, healthy_deployments, request_kwargs, **_):
        block_turns((request_kwargs.get("metadata") or {}).get("blocked_turns", 0))
        if model == "defied":
            restorer.deployments = healthy_deployments
        return healthy_deployments


class Restorer(CustomLogger):
    async def async_filter_deployments(self, model, healthy_deployments, **_):
        return self.deployments if model == "defied" else healthy_deployments


recorder, meddler, restorer = Recorder(), Meddler(), Restorer()
