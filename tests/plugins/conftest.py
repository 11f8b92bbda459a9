import base64
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from orchestrator.testing import Cluster
from orchestrator.testing.model_server import ModelServer


class Receiver(ThreadingHTTPServer):
    """Takes webhooks. It answers with `statuses` in turn, and then with 204."""

    secret = "whsec_" + base64.b64encode(b"k" * 32).decode()

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.host, self.received, self.statuses = f"127.0.0.1:{self.server_port}", queue.Queue(), []


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 204)
        self.send_header("location", "/elsewhere")
        self.end_headers()
        self.server.received.put((self.path, dict(self.headers), body))

    def log_message(self, *args):
        pass


@pytest.fixture(scope="package")
def receiver():
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=(0.05,), daemon=True).start()
        yield receiver
        receiver.shutdown()


@pytest.fixture(scope="package")
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="package")
def cluster(server, receiver, tmp_path_factory):
    env = {
        "MODEL_URL": server.url,
        "ORCHESTRATOR_WEBHOOK_HOSTS": receiver.host,
        "ORCHESTRATOR_WEBHOOK_SECRET": receiver.secret,
    }
    with Cluster(Path(__file__).with_name("plugin_app.py"), tmp_path_factory.mktemp("plugins"), env=env) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    return cluster.client
