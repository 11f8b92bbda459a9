"""One cluster with keys and two copies of the API, shared by every test here."""

from http.server import BaseHTTPRequestHandler
from queue import Queue

import pytest
from langgraph_sdk import get_sync_client

from orchestrator.testing import Cluster
from orchestrator.testing.model_script import echo
from orchestrator.testing.model_server import ModelServer
from tests.api.support import APP, Api, local_server, new_key, spawn_api


@pytest.fixture(scope="package")
def model_server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def model(model_server):
    model_server.play(echo)
    return model_server


@pytest.fixture(scope="package")
def receiver():
    """A server for webhooks, with their bodies in the queue `received`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.put(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(204)
            self.end_headers()

    with local_server(Handler) as server:
        server.received = Queue()
        yield server


@pytest.fixture(scope="package")
def cluster(tmp_path_factory, model_server, receiver):
    env = {"OPENAI_BASE_URL": model_server.url, "OPENAI_API_KEY": "simulated"}
    env |= {"ORCHESTRATOR_WEBHOOK_HOSTS": f"127.0.0.1:{receiver.server_port}"}
    env |= {"ORCHESTRATOR_WEBHOOK_SECRET": "whsec_" + "c2VjcmV0" * 4}
    with Cluster(APP, tmp_path_factory.mktemp("api"), env=env) as running:
        yield running


@pytest.fixture(scope="package")
def apis(cluster):
    copies = [Api.of(process) for process in [spawn_api(cluster), spawn_api(cluster)]]
    yield copies
    for copy in copies:
        assert "Traceback" not in copy.process.log, copy.process.log_tail()


@pytest.fixture(scope="package")
def api(apis):
    return apis[0]


@pytest.fixture(scope="package")
def keys(cluster):
    options = {"alice": {"tier": "gold"}, "bob": {}, "ops": {"role": "operator"}}
    return {user: new_key(cluster.url, user, **options[user]) for user in options}


@pytest.fixture(scope="package")
def alice(api, keys):
    with api.http(keys["alice"]) as http:
        yield http


@pytest.fixture(scope="package")
def bob(api, keys):
    with api.http(keys["bob"]) as http:
        yield http


@pytest.fixture(scope="package")
def ops(api, keys):
    with api.http(keys["ops"]) as http:
        yield http


@pytest.fixture(scope="package")
def sdk(api, keys):
    with get_sync_client(url=api.url, api_key=keys["alice"]) as client:
        yield client


@pytest.fixture
def thread(sdk):
    return sdk.threads.create()["thread_id"]


@pytest.fixture
def hold(tmp_path):
    """The `job` graph's first node waits until this file exists."""
    path = tmp_path / "released"
    yield path
    path.touch()
