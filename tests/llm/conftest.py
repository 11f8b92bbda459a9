import os

import pytest

from orchestrator.llm import LLM, Models
from orchestrator.testing.model_server import ModelServer
from tests.llm.memory_host import MemoryHost


@pytest.fixture(autouse=True)
def no_real_provider(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ORCHESTRATOR_MODEL")):
            monkeypatch.delenv(name)


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
async def host():
    return MemoryHost()


@pytest.fixture
async def llm_with(host):
    opened = []

    def build(host=host, node_model=None, **declared):
        opened.append(Models(declared))
        return LLM(opened[-1], host, node_model)

    yield build
    for models in opened:
        await models.aclose()


@pytest.fixture
def llm(llm_with, server):
    return llm_with(default=server.model())
