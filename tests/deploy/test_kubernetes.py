import re
import shutil

import httpx2
import pytest
import yaml

from tests.deploy.programs import ROOT, manifests, output_of
from tests.deploy.stack import APP_DIR, ENTRYPOINT, Container, Stack

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]
SECRET = {"redis-password": "redis-secret", "flower-auth": "ops:flower-secret"}
PROBES = ("startupProbe", "readinessProbe", "livenessProbe")


def check_schemas(text):
    uv = shutil.which("uv") or ROOT / ".tools/bin/uv"
    environment = ["--isolated", "--frozen", "--only-group", "manifests"]
    output_of(uv, "run", *environment, "python", "-P", APP_DIR / "schemas.py", cwd=ROOT, input=text)


@pytest.fixture(scope="module")
def objects():
    return {(found["kind"], found["metadata"]["name"]): found for found in manifests("base")}


@pytest.fixture(scope="module")
def pods(objects):
    kinds = ("Deployment", "StatefulSet")
    return {name: found["spec"]["template"] for (kind, name), found in objects.items() if kind in kinds}


def environment(container, objects, app_secret):
    """As the kubelet makes it: `$(NAME)` sees only the variables before it."""
    env = {}
    for source in container.get("envFrom", []):
        env |= objects["ConfigMap", source["configMapRef"]["name"]]["data"] if "configMapRef" in source else app_secret
    for variable in container["env"]:
        if "value" in variable:
            env[variable["name"]] = re.sub(r"\$\((\w+)\)", lambda name: env[name[1]], variable["value"])
        else:
            env[variable["name"]] = SECRET[variable["valueFrom"]["secretKeyRef"]["key"]]
    return env


def test_the_manifests_fit_the_schemas_of_kubernetes_and_keda():
    check_schemas(yaml.safe_dump_all(manifests("keda")))


@pytest.mark.parametrize("field", ["serviceName", "minReplicaCount"])
def test_the_schema_check_notices_a_misspelt_field(field):
    text = next(text for text in map(yaml.safe_dump, manifests("keda")) if field in text)
    with pytest.raises(AssertionError, match="misspelt"):
        check_schemas(text.replace(f"  {field}:", f"  misspelt: 1\n  {field}:"))


def test_selectors_find_their_pods_and_grace_outlasts_the_drain(objects, pods):
    def selected(labels):
        return {name for name, pod in pods.items() if labels.items() <= pod["metadata"]["labels"].items()}

    for name in ("api", "flower", "redis"):
        assert selected(objects["Service", name]["spec"]["selector"]) == {name}
    (allowed,) = objects["NetworkPolicy", "redis"]["spec"]["ingress"][0]["from"]
    assert selected(allowed["podSelector"]["matchLabels"]) == pods.keys() - {"redis"}
    scaled = [found["spec"]["scaleTargetRef"]["name"] for found in manifests("keda") if found["kind"] == "ScaledObject"]
    assert set(scaled) == {name for name in pods if name.endswith("-worker")}
    for pod in (pods[name]["spec"] for name in scaled):
        drain = float(environment(pod["containers"][0], objects, {})["ORCHESTRATOR_DRAIN"])
        assert pod["terminationGracePeriodSeconds"] >= drain + 10


def test_each_pods_command_starts_passes_its_probes_and_a_run_completes(objects, pods, model_env, tmp_path):
    specs = {name: pod["spec"]["containers"][0] for name, pod in pods.items()}
    containers = {
        name: Container(
            [*spec.get("command", ENTRYPOINT), *spec.get("args", [])],
            environment(spec, objects, model_env | {"ORCHESTRATOR_APP": "app.py"}),
            None if name == "redis" else APP_DIR,
            [spec[probe]["exec"]["command"] for probe in PROBES if "exec" in spec.get(probe, {})],
        )
        for name, spec in specs.items()
    }
    with Stack(tmp_path, containers) as stack:
        stack.first_start()
        stack.forecast()
        for name, spec in specs.items():
            requests = [spec[probe]["httpGet"] for probe in PROBES if "httpGet" in spec.get(probe, {})]
            assert requests or stack.is_healthy(name), name
            for request in requests:
                url = stack.local(f"http://127.0.0.1:{request['port']}{request['path']}")
                headers = {header["name"]: header["value"] for header in request.get("httpHeaders", [])}
                httpx2.get(url, headers=headers, trust_env=False).raise_for_status()
        assert set(stack.stop(*stack.roles)) <= {0, -15}
