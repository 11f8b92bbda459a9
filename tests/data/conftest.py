import uuid

import pytest

from orchestrator import Client
from orchestrator.testing import Cluster
from tests.data.support import APP


@pytest.fixture(scope="package")
def origin(tmp_path_factory):
    with Cluster(APP, tmp_path_factory.mktemp("origin"), env={"SITE": "origin"}) as cluster:
        yield cluster


@pytest.fixture(scope="package")
def destination(origin, tmp_path_factory):
    """Another cluster in the same Redis, under another prefix."""
    env = {"SITE": "destination", "ORCHESTRATOR_PREFIX": "other:place"}
    with Cluster(APP, tmp_path_factory.mktemp("destination"), redis=origin.url, env=env) as cluster:
        yield cluster


@pytest.fixture
def vacant(origin):
    """A client under a prefix with no keys and no processes, where nothing moves."""
    with Client(origin.url, prefix=(prefix := uuid.uuid4().hex)) as client:
        client.prefix = prefix
        yield client
