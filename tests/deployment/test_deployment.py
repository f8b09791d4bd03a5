"""Checks the files in deploy/ with their own tools, and runs what they describe as plain processes.

No container is started. Only addresses and mounted paths are changed, each by what the files themselves say.
"""

import json
import os
import re
import shutil
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import pytest
import yaml
from providers import serving
from rig import OFFLINE, config, question
from servers import LEARNER, Server, decision_events, eventually

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
IMAGE_SETTINGS = dict(re.findall(r"(\w+_LISTEN)=(\S+)", (ROOT / "Dockerfile").read_text()))
SAMPLE = ROOT / "integrations/litellm/config.yaml"
PORTS = {
    "learner": int(IMAGE_SETTINGS["BANDIT_LISTEN"].rpartition(":")[2]),
    "sidecar": int(IMAGE_SETTINGS["GATEWAY_LISTEN"].rpartition(":")[2]),
    "gateway": 4000,
}


@dataclass
class Container:
    arguments: list[str]
    environment: dict[str, str]
    address: str  # By which the others reach it
    mounts: dict[str, str | None]  # A file's text, or None for an empty folder
    probes: list[str] = field(default_factory=list)


def output_of(*command, **options) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture
def secrets(tmp_path) -> dict[str, str]:
    output_of(DEPLOY / "make-secrets", tmp_path / ".env", env=path_alone())
    return dict(line.split("=") for line in (tmp_path / ".env").read_text().splitlines())


def path_alone() -> dict[str, str]:
    return {"PATH": os.environ["PATH"]}


def composed(env_file: Path) -> dict:
    command = ["docker-compose", "-f", DEPLOY / "compose.yaml", "--env-file", env_file, "config", "--format", "json"]
    return json.loads(output_of(*command, env=path_alone()))


def compose_containers(folder: Path, _secrets) -> dict[str, Container]:
    services = composed(folder / ".env")["services"]
    for name, port in PORTS.items():
        build = services[name]["build"]
        assert Path(build["context"], build["dockerfile"]).is_file()
        assert all(published["target"] == port for published in services[name].get("ports", []))
    return {
        name: Container(
            services[name]["command"],
            services[name]["environment"],
            f"{name}:{port}",
            {
                volume["target"]: Path(volume["source"]).read_text() if volume["type"] == "bind" else None
                for volume in services[name]["volumes"]
            },
        )
        for name, port in PORTS.items()
    }


def kubernetes_containers(_folder, secrets: dict[str, str]) -> dict[str, Container]:
    objects = list(yaml.safe_load_all(output_of("kubectl", "kustomize", DEPLOY)))
    [files] = [each["data"] for each in objects if each["kind"] == "ConfigMap"]
    services = [each for each in objects if each["kind"] == "Service"]
    containers = {}
    for pod in (each["spec"]["template"] for each in objects if "template" in each.get("spec", {})):
        [service] = [each for each in services if each["spec"]["selector"].items() <= pod["metadata"]["labels"].items()]
        [served] = service["spec"]["ports"]
        configs = {volume["name"] for volume in pod["spec"]["volumes"] if "configMap" in volume}
        for container in pod["spec"].get("initContainers", []) + pod["spec"]["containers"]:
            [port] = container["ports"]
            assert port == {"name": container["name"], "containerPort": PORTS[container["name"]]}
            address = f"127.0.0.1:{port['containerPort']}"
            if served["targetPort"] == port["name"]:
                address = f"{service['metadata']['name']}:{served['port']}"
            environment = {
                each["name"]: each.get("value") or secrets[each["valueFrom"]["secretKeyRef"]["key"]]
                for each in container["env"]
            }
            mounts = {}
            for mount in container["volumeMounts"]:
                inside = {f"{mount['mountPath']}/{name}": text for name, text in files.items()}
                mounts |= inside if mount["name"] in configs else {mount["mountPath"]: None}
            probes = [probe["httpGet"]["path"] for name, probe in container.items() if name.endswith("Probe")]
            containers[container["name"]] = Container(container["args"], environment, address, mounts, probes)
    return containers


class Site:
    """Starts containers as processes, each in a folder of its own."""

    def __init__(self, stack: ExitStack, folder: Path):
        self.stack, self.folder, self.addresses = stack, folder, {}
        self.providers = stack.enter_context(serving())

    def start(self, name: str, container: Container, token: str) -> Server:
        root = self.folder / name
        for path, text in container.mounts.items():
            inside = root / path.lstrip("/")
            (inside if text is None else inside.parent).mkdir(parents=True)
            if text is not None:
                models = config({"chat": {"a": {}}}, self.providers.server_port, "")["model_list"]
                inside.write_text(yaml.safe_dump(yaml.safe_load(text) | {"model_list": models}))

        def local(value: str) -> str:
            if value.startswith("/"):
                assert any(value.startswith(path) for path in container.mounts), f"{value} is on no volume"
                return f"{root}{value}"
            value = re.sub(r"(?<=^http://)[^/]+", lambda address: self.addresses[address[0]], value)
            return {"0.0.0.0": "127.0.0.1", "4000": "0"}.get(value, value)

        arguments = [local(each) for each in container.arguments]
        environment = {setting: local(value) for setting, value in container.environment.items()}
        if name == "gateway":
            program = shutil.which("litellm")
            environment |= (
                OFFLINE | path_alone() | {"PYTHONPATH": os.environ["PYTHONPATH"], "POINTSMAN_TIMEOUT_S": "10"}
            )
        else:
            program = LEARNER
            assert environment.keys() <= set(re.findall(r"env:\s+(\w+)", output_of(LEARNER, *arguments, "--help")))
            environment |= dict.fromkeys(IMAGE_SETTINGS, "127.0.0.1:0")
        server = Server(self.stack, root / "log", [program, *arguments], environment, token)
        self.addresses[container.address] = server.url.removeprefix("http://")
        for path in container.probes:
            server.http.get(path, headers={"authorization": ""}).raise_for_status()
        return server


@pytest.fixture
def site(tmp_path):
    with ExitStack() as stack:
        yield Site(stack, tmp_path)


@pytest.mark.parametrize("read", [compose_containers, kubernetes_containers])
def test_a_request_and_its_rating_reach_the_learner(read, site, secrets):
    containers = read(site.folder, secrets)
    learner = site.start("learner", containers["learner"], secrets["BANDIT_ADMIN_TOKEN"])
    sidecar = site.start("sidecar", containers["sidecar"], secrets["GATEWAY_API_TOKEN"])
    gateway = site.start("gateway", containers["gateway"], secrets["LITELLM_MASTER_KEY"])
    # Beyond loopback, neither would start without a token.
    for server in (learner, sidecar):
        assert server.http.get("/metrics", headers={"authorization": ""}).status_code == 401
    assert containers["sidecar"].environment["GATEWAY_ENVELOPE_SECRET"] == secrets["GATEWAY_ENVELOPE_SECRET"]

    headers = gateway.http.post("/v1/chat/completions", json=question("chat")).raise_for_status().headers
    rating = {"envelope": headers["x-pointsman-envelope"], "rating": 1, "revision": 1}
    gateway.http.post("/v1/feedback", json=rating, headers={"authorization": ""}).raise_for_status()
    events = decision_events(learner, headers["x-pointsman-decision-id"], 2)
    assert {event["kind"] for event in events} == {"completion", "rating"}


def test_the_gateways_config_has_the_settings_of_the_sample():
    deployed, sample = yaml.safe_load((DEPLOY / "litellm.yaml").read_text()), yaml.safe_load(SAMPLE.read_text())
    for settings in (deployed, sample):
        del settings["model_list"], settings["general_settings"]["pass_through_endpoints"][0]["target"]
    assert deployed == sample


def test_compose_starts_nothing_without_secrets_and_they_are_never_overwritten(tmp_path, secrets):
    assert (tmp_path / ".env").stat().st_mode & 0o077 == 0
    with pytest.raises(subprocess.CalledProcessError):
        output_of(DEPLOY / "make-secrets", tmp_path / ".env")
    (tmp_path / "empty").touch()
    with pytest.raises(subprocess.CalledProcessError):
        composed(tmp_path / "empty")


@pytest.mark.parametrize("version", ["1.29", "1.37"])
def test_the_manifests_fit_the_schemas_of_kubernetes(tmp_path, version):
    def validate(text: str) -> str:
        (tmp_path / "all.yaml").write_text(text)
        return output_of("kubernetes-validate", "--strict", "-k", version, tmp_path / "all.yaml")

    rendered = output_of("kubectl", "kustomize", DEPLOY)
    assert validate(rendered).count("passed for resource") == len(list(yaml.safe_load_all(rendered)))
    with pytest.raises(subprocess.CalledProcessError):
        validate(rendered.replace("startupProbe", "startProbe"))


def mount_for_prometheus(folder: Path, secrets: dict[str, str]) -> Path:
    """Lays out its files as the compose file mounts them, and returns its config."""
    project = composed(folder / ".env")
    service = project["services"]["prometheus"]
    files = {each["target"]: Path(each["source"]).read_text() for each in service["volumes"] if each["type"] == "bind"}
    files |= {each["target"]: secrets[project["secrets"][each["source"]]["environment"]] for each in service["secrets"]}
    for path, text in files.items():
        (folder / path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        (folder / path.lstrip("/")).write_text(text)
    return folder / "etc/prometheus/prometheus.yml"


def test_promtool_accepts_the_scrape_config(tmp_path, secrets):
    output_of("promtool", "check", "config", "--lint-fatal", mount_for_prometheus(tmp_path, secrets))


def test_prometheus_loads_the_scrape_config_for_kubernetes(tmp_path, secrets):
    """Outside a cluster it finds no API server to ask, and so discovers nothing."""
    mounted = shutil.copy(DEPLOY / "kubernetes/prometheus.yml", mount_for_prometheus(tmp_path, secrets))
    command = [os.environ["PROMETHEUS_WITH_KUBERNETES"], f"--config.file={mounted}", "--web.listen-address=127.0.0.1:0"]
    with subprocess.Popen(command, cwd=tmp_path, env={}, stderr=subprocess.PIPE, text=True) as prometheus:
        is_loaded = any("Completed loading of configuration file" in line for line in prometheus.stderr)
        prometheus.kill()
    assert is_loaded
    for job in yaml.safe_load(mounted.read_text())["scrape_configs"]:
        assert (mounted.parent / job["authorization"]["credentials_file"]).is_file()
        assert job["relabel_configs"][0]["regex"] == job["job_name"].removeprefix("pointsman-") in PORTS


def test_prometheus_scrapes_with_its_tokens_and_notices_a_sidecar_that_is_down(site, secrets):
    containers = compose_containers(site.folder, secrets)
    _, sidecar = (site.start(name, containers[name], "none") for name in ("learner", "sidecar"))
    mounted = mount_for_prometheus(site.folder, secrets)
    settings = yaml.safe_load(mounted.read_text().replace("15s", "1s"))
    for job in settings["scrape_configs"]:
        [group] = job["static_configs"]
        group["targets"] = [site.addresses[target] for target in group["targets"]]
    mounted.write_text(yaml.safe_dump(settings))
    arguments = ["prometheus", f"--config.file={mounted}", "--web.listen-address=127.0.0.1:0"]
    arguments.append(f"--storage.tsdb.path={site.folder / 'series'}")
    prometheus = Server(site.stack, site.folder / "prometheus.log", arguments, path_alone(), "none")

    def found(query: str) -> int:
        answer = prometheus.http.get("/api/v1/query", params={"query": query})
        return len(answer.json()["data"]["result"]) if answer.is_success else 0

    eventually(lambda: found("up == 1") == 2)
    assert found("bandit_learner_writer") == found("gateway_bandit_params_age_seconds") == 1
    sidecar.process.kill()
    eventually(lambda: found('ALERTS{alertname="GatewaySidecarDown"}'))
