"""Bodies that cannot be used get a 4xx that names the cause."""

import http.client
import json

import pytest

from orchestrator.api.routing import BODY_BYTES
from tests.api.support import ok

JSON = {"Content-Type": "application/json"}


def run_with(text):
    return b'{"assistant_id": "job", "input": {"log": %b}}' % text


CASES = {
    "cut short": (b'{"assistant_id": ', 400, "not valid JSON"),
    "not UTF-8": (run_with(b'["\xff"]'), 400, "UTF-8"),
    "half a character": (run_with(b'["\\ud800"]'), 400, "not valid JSON"),
    "NaN": (run_with(b"NaN"), 400, "not valid JSON"),
    "deep": (run_with(b"[" * 150 + b"]" * 150), 400, "nested more than 100"),
    "very deep": (run_with(b"[" * 200_000 + b"]" * 200_000), 400, "nested more than 100"),
    "many values": (run_with(b"[" + b"[]," * 2_000_000 + b"[]]"), 413, "more than 1,000,000 values"),
    "many options": (json.dumps(dict.fromkeys(map(str, range(5000)))).encode(), 422, "5,000 options"),
    "empty": (b"", 422, "body"),
    "a list": (b"[]", 422, "body"),
    "wrong type": (run_with(b"[1]"), 422, "Field log[0]"),
    "unknown option": (b'{"assistant_id": "job", "colour": 1}', 422, "body.colour"),
    "much metadata": (b'{"assistant_id": "job", "metadata": {"a": "%b"}}' % (b"x" * 70_000), 413, "metadata is"),
    "unlisted webhook": (b'{"assistant_id": "job", "webhook": "http://127.0.0.1:1/"}', 422, "WEBHOOK_HOSTS"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_bad_body_is_refused_by_its_cause(alice, case):
    body, status, cause = CASES[case]
    response = alice.post("/runs", content=body, headers=JSON)
    assert (response.status_code, cause in response.json()["detail"]) == (status, True), response.text
    assert len(response.text) < 1000


def test_a_body_with_no_json_content_type_says_so(alice):
    response = alice.post("/runs", content=run_with(b"[]"), headers={"Content-Type": "text/plain"})
    assert (response.status_code, "Content-Type" in response.json()["detail"]) == (422, True)


def test_a_byte_order_mark_and_a_long_text_full_of_commas_are_fine(alice):
    text = '",[{\\' * 400_000
    response = alice.post("/runs/wait", content=b"\xef\xbb\xbf" + run_with(json.dumps([text]).encode()), headers=JSON)
    assert ok(response)["log"][0] == text


@pytest.mark.parametrize(("user", "status"), [("alice", 413), (None, 401)])
def test_an_oversized_body_is_refused_before_it_is_sent(api, keys, user, status):
    connection = http.client.HTTPConnection("127.0.0.1", api.port, timeout=60)
    connection.request("POST", "/runs", headers=JSON | {"Content-Length": str(10**12), "x-api-key": keys.get(user, "")})
    assert connection.getresponse().status == status
    connection.close()


def test_an_oversized_body_of_unstated_length_is_refused(alice):
    chunks = (b" " * 2**20 for _ in range(BODY_BYTES // 2**20 + 1))
    assert alice.post("/runs", content=chunks, headers=JSON).status_code == 413


def test_lists_are_paged(alice, thread):
    assert alice.post("/threads/search", json={"limit": 1001}).status_code == 422
    assert alice.get(f"/threads/{thread}/runs?limit=0").status_code == 422
    assert alice.get(f"/threads/{thread}/stream", headers={"Last-Event-ID": "what"}).status_code == 422


def test_a_long_list_of_fields_or_modes_is_refused(alice, thread):
    for path in ("/threads/search", "/assistants/search", f"/threads/{thread}/history"):
        assert "at most 100" in alice.post(path, json={"select": ["values"] * 101}).json()["detail"]
    assert alice.post("/runs", json={"assistant_id": "job", "stream_mode": ["values"] * 101}).status_code == 422
