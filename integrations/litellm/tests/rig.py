"""A real LiteLLM proxy on the sample config, with a learner, a sidecar and made-up providers."""

import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import yaml
from providers import Providers, serving
from servers import SIDECAR_TOKEN, Server, start_learner_and_sidecar

HERE = Path(__file__).resolve().parent
FETCHED_BY_DEFAULT = [
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
]
OFFLINE = {f"LITELLM_LOCAL_{name}": "True" for name in FETCHED_BY_DEFAULT} | {"LITELLM_TELEMETRY_DISABLED": "True"}
MASTER_KEY = "sk-" + uuid.uuid4().hex

Groups = dict[str, dict[str, dict]]


@dataclass
class Rig:
    groups: Groups
    providers: Providers
    learner: Server
    sidecar: Server
    proxy: Server

    def chat(self, group: str, headers: dict[str, str] | None = None, **fields) -> httpx.Response:
        return self.proxy.http.post("/v1/chat/completions", json=question(group, **fields), headers=headers)


def question(group: str, **fields) -> dict:
    return {"model": group, "messages": [{"role": "user", "content": uuid.uuid4().hex}], **fields}


@contextmanager
def running(folder: Path, groups: Groups, timeout_s: float, extra: dict[str, dict]) -> Iterator[Rig]:
    """`groups` gives each arm's own `litellm_params` and `model_info`, and `extra` adds to the config's sections.

    The provider behind arm `a` of group `g` is called `g-a`. Groups named `plain…` are left to LiteLLM.
    """
    with ExitStack() as stack:
        providers = stack.enter_context(serving())
        learner, sidecar = start_learner_and_sidecar(stack, folder)
        settings = config(groups, providers.server_port, sidecar.url)
        for section, added in extra.items():
            settings[section] |= added
        (folder / "config.yaml").write_text(yaml.safe_dump(settings))
        shutil.copy(HERE / "plugins.py", folder)
        environment = {
            **{name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ},
            **OFFLINE,
            "LITELLM_MASTER_KEY": MASTER_KEY,
            "GATEWAY_API_TOKEN": SIDECAR_TOKEN,
            "POINTSMAN_SIDECAR_URL": sidecar.url,
            "POINTSMAN_TIMEOUT_S": str(timeout_s),
        }
        litellm = Path(sys.executable).with_name("litellm")
        arguments = [litellm, "--config", "config.yaml", "--host", "127.0.0.1", "--port", "0"]
        proxy = Server(stack, folder / "proxy.log", arguments, environment, MASTER_KEY)
        yield Rig(groups, providers, learner, sidecar, proxy)


def config(groups: Groups, providers_port: int, sidecar_url: str) -> dict:
    sample = yaml.safe_load((HERE.parent / "config.yaml").read_text())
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
