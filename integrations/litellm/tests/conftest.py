import pytest
from rig import running
from support import GROUPS, STRICT_GROUPS


@pytest.fixture(scope="session")
def rig(tmp_path_factory):
    """The sample config, with a timeout that a loaded machine does not trip by accident."""
    extra = {"litellm_settings": {"callbacks": ["pointsman.handler", "plugins.recorder"]}}
    with running(tmp_path_factory.mktemp("proxy"), GROUPS, 10, extra) as started:
        yield started
        assert "does not obey" not in started.proxy.log()


@pytest.fixture(scope="session")
def strict(tmp_path_factory):
    """A proxy with keys for users and teams, and with LiteLLM's optional checks."""
    extra = {
        "litellm_settings": {"callbacks": ["pointsman.handler", "plugins.meddler"]},
        "general_settings": {"custom_auth": "plugins.authenticate"},
        "router_settings": {
            "enable_pre_call_checks": True,
            "enable_tag_filtering": True,
            "optional_pre_call_checks": ["enforce_model_rate_limits"],
            "model_group_affinity_config": {"sticky": ["deployment_affinity"]},
        },
    }
    with running(tmp_path_factory.mktemp("strict"), STRICT_GROUPS, 2, extra) as started:
        yield started
