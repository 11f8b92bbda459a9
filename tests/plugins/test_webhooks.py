import pytest
from standardwebhooks import Webhook

from orchestrator import Client
from orchestrator.errors import InvalidInput


@pytest.fixture
def client(cluster, receiver, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_WEBHOOK_HOSTS", receiver.host)
    with Client(cluster.url) as client:
        yield client


def verified(receiver):
    path, headers, body = receiver.received.get(timeout=40)
    return path, headers["webhook-id"], Webhook(receiver.secret).verify(body, headers)


def test_a_signed_webhook_says_that_a_run_needs_an_answer_and_that_it_ended(client, receiver):
    run = client.submit("work", {"ask": True}, webhook=f"http://{receiver.host}/hook", metadata={"order": 7})
    assert verified(receiver)[2]["type"] == "run.interrupted"
    run.resume("yes")
    ended = verified(receiver)[2]
    assert (ended["type"], ended["data"]["run_id"], ended["data"]["metadata"]) == (
        "run.succeeded",
        run.id,
        {"order": 7},
    )


@pytest.mark.slow
def test_a_redirect_is_not_followed_and_delivery_is_retried_through_crashes(cluster, client, receiver):
    receiver.statuses = [307]
    client.submit("work", {"fail": True}, webhook=f"http://{receiver.host}/hook")
    first = verified(receiver)
    cluster.workers[0].kill()
    cluster.coordinators[0].kill()
    cluster.workers[0], cluster.coordinators[0] = cluster.start_worker(), cluster.start_coordinator()
    assert verified(receiver) == first
    assert first[0] == "/hook" and first[2]["type"] == "run.failed"


@pytest.mark.parametrize(
    "url", ["http://unlisted.invalid/", "http://{}@unlisted.invalid/", "http://{}0/", "ftp://{}/", "{}"]
)
def test_a_url_whose_host_is_not_listed_is_refused_at_submit(client, receiver, url):
    with pytest.raises(InvalidInput, match=r"[Ww]ebhook"):
        client.submit("work", {}, webhook=url.format(receiver.host))
