import pytest
import redis

from orchestrator.engine.records import FORMAT
from orchestrator.errors import SetupError
from orchestrator.testing import Cluster
from tests.data.sample import load_sample
from tests.data.support import APP, cli, stored

CONTINUED = ["hello Zoë", "charged at origin", "finished at destination"]


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_the_stored_sample_of_each_format_opens_and_goes_on(version, origin, tmp_path):
    load_sample(version, origin.url, prefix := f"sample-{version}")
    env = {"SITE": "destination", "ORCHESTRATOR_PREFIX": prefix}

    with Cluster(APP, tmp_path, redis=origin.url, env=env) as cluster:
        client = cluster.client
        runs = {info.thread_id: client.get(info.id) for info in client.runs()}
        assert [state.step for state in runs["finished"].history()][:2] == [1, 0]
        assert [event.data for event in runs["finished"].events(types=["status"])] == ["running", "succeeded"]
        again = client.submit("plain", {"text": "Zoë"}, thread_id="finished", user_id="ada", idempotency_key="first")
        assert again.id == runs["finished"].id
        assert runs["failed"].info().error.message == "The service is down."
        runs["failed"].retry()
        assert [asked.value for asked in runs["interrupted"].interrupts()] == ["Go on?"]
        runs["interrupted"].resume("yes")

        assert {name: run.result(60)["notes"] for name, run in runs.items()} == {
            "finished": ["hello Zoë"],
            "queued": ["hello Zoë"],
            "failed": CONTINUED,
            "running": CONTINUED,
            "backing off": CONTINUED,
            "in a subgraph": ["hello Zoë", *CONTINUED],
            "interrupted": ["hello Zoë", "charged at origin", "yes"],
        }


@pytest.fixture
def newer(origin, vacant):
    load_sample(FORMAT, origin.url, vacant.prefix)
    with redis.from_url(origin.url) as store:
        store.hset(f"{vacant.prefix}:cluster", "format", FORMAT + 1)
    before = stored(origin.url, vacant.prefix, leave_out=())
    yield vacant
    assert stored(origin.url, vacant.prefix, leave_out=()) == before


@pytest.mark.parametrize("role", ["coordinator", "worker", "check"])
def test_every_role_refuses_a_newer_format(role, origin, newer):
    refusal = cli(origin.url, role, *([] if role == "check" else ["--app"]), APP, prefix=newer.prefix)

    assert refusal.returncode == 1
    assert f"has format {FORMAT + 1}, and this release reads only up to {FORMAT}" in refusal.stderr


def test_a_client_refuses_a_newer_format(newer, tmp_path):
    calls = [
        lambda: newer.submit("plain", {"text": "x"}),
        lambda: newer.get("any"),
        lambda: newer.latest("finished"),
        lambda: newer.runs(),
        lambda: newer.delete("finished"),
        lambda: newer.export(tmp_path / "out"),
        lambda: newer.import_(tmp_path / "out"),
    ]
    for call in calls:
        with pytest.raises(SetupError, match="Upgrade"):
            call()
