import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from uuid import uuid4

import pytest

from orchestrator.testing import Cluster
from orchestrator.testing.model_server import ModelServer

HERE = Path(__file__).parent


class OpenMeteo(BaseHTTPRequestHandler):
    def do_GET(self):
        places = [{"name": "Lisbon", "latitude": 38.7, "longitude": -9.1}] if "name=Lisbon" in self.path else []
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"results": places, "current": {"weather_code": 61}}).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="package")
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="package")
def open_meteo():
    with ThreadingHTTPServer(("127.0.0.1", 0), OpenMeteo) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="package")
def cluster(tmp_path_factory, model, open_meteo):
    env = {
        "PYTHONPATH": str(HERE.parent.parent),
        "OPENAI_BASE_URL": model.url,
        "OPENAI_API_KEY": "simulated",
        "ORCHESTRATOR_MODEL": "simulated",
        "OPEN_METEO_URL": open_meteo,
        "OPEN_METEO_GEOCODING_URL": open_meteo,
    }
    with Cluster(HERE / "app.py", tmp_path_factory.mktemp("runs"), workers=["llm,tool"] * 2, env=env) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    return cluster.client


@pytest.fixture
def thread():
    return str(uuid4())


@pytest.fixture
def holding(client, tmp_path):
    """Starts a run, and returns it once its second node is running. `holding.release()` lets that node finish."""

    def start(log=(), **options):
        run = client.submit("held", {"value": str(tmp_path / "go"), "log": list(log)}, **options)
        next(run.events(types="custom"))
        return run

    start.release = (tmp_path / "go").touch
    yield start
    start.release()
