import pytest

from orchestrator.testing import Cluster
from orchestrator.testing.model_server import ModelServer
from tests.cli.support import APP, Cli


@pytest.fixture(scope="package")
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="package")
def cluster(tmp_path_factory, model):
    """It has no worker in the pools `gpu` and `narrow`."""
    with Cluster(APP, tmp_path_factory.mktemp("cluster"), env={"OPENAI_BASE_URL": model.url}) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    return cluster.client


@pytest.fixture
def bare(tmp_path):
    """The command in an empty folder, with no settings."""
    with Cli(tmp_path) as cli:
        yield cli


@pytest.fixture
def cli(cluster, tmp_path):
    with Cli(tmp_path, ORCHESTRATOR_REDIS_URL=cluster.url) as cli:
        yield cli


@pytest.fixture
def gate(tmp_path):
    """Nodes wait for this file, or fail without it."""
    path = tmp_path / "gate"
    yield path
    path.touch()
