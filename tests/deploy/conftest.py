import pytest

from orchestrator.testing.model_server import ModelServer, call_tool, say
from tests.deploy.stack import APP_DIR, Stack, compose, compose_containers


def forecast(request):
    if request.text == "break":
        return say("This reply breaks off.").cut()
    return (
        call_tool("look_up", city=request.text) if request.tools and not request.tool_results else say("Take a coat.")
    )


@pytest.fixture(scope="module")
def model_env():
    with ModelServer(forecast) as server:
        yield {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "sk-test"}


@pytest.fixture(scope="module")
def settings(model_env):
    secrets = {"REDIS_PASSWORD": "redis-secret", "ORCHESTRATOR_FLOWER_AUTH": "ops:flower-secret"}
    return secrets | model_env | {"APP_DIR": APP_DIR, "ORCHESTRATOR_APP": "app.py"}


@pytest.fixture(scope="module")
def containers(settings, tmp_path_factory):
    return compose_containers(compose(tmp_path_factory.mktemp("project"), settings))


@pytest.fixture(scope="module")
def stack(containers, tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("stack"), containers) as stack:
        stack.first_start()
        yield stack
