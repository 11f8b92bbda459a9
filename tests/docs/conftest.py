from pathlib import Path

import pytest

from orchestrator import Client
from tests.docs.pages import PAGES, Page, name_of


@pytest.fixture
def page(request, tmp_path, monkeypatch):
    """The page that the test is named after, in an empty folder. Every one of its samples has to be run."""
    monkeypatch.chdir(tmp_path)
    (page,) = (Page(path) for path in PAGES if name_of(path) == request.node.name)
    yield page
    for value in page.names.values():
        if isinstance(value, Client):
            value.close()
    assert not page.left, f"{len(page.left)} of the samples in {page.path} did not run."


@pytest.fixture(scope="module")
def orchestrator_app():
    return str(Path(__file__).with_name("app.py"))


@pytest.fixture
def cluster(orchestrator_cluster, monkeypatch):
    """`Client()` finds it."""
    monkeypatch.setenv("ORCHESTRATOR_REDIS_URL", orchestrator_cluster.url)
    return orchestrator_cluster
