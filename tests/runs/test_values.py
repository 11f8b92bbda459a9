import functools
from decimal import Decimal

import pytest
from langchain_core.messages import HumanMessage

from benchmarks.scaling import stored_bytes
from orchestrator import RunFailed, limits
from orchestrator.errors import InvalidInput, LimitExceeded, NotFound
from tests.graph import exact_values as exact


@pytest.mark.parametrize("kind", exact.STATE_CLASSES)
def test_typed_values_arrive_exactly_from_a_node_a_client_and_a_clients_json(client, kind):
    result = client.submit(f"write {kind}", {}).result()
    assert result.pop("seen") == exact.spelled_out(exact.VALUES)
    assert (result["money"], result["big"]) == (str(exact.VALUES["money"]), 2**200 + 1)
    for given in (exact.VALUES, result):
        assert client.submit(f"read {kind}", given).result()["seen"] == exact.spelled_out(exact.VALUES)


def test_dict_state_keeps_json_exactly(client):
    given = {name: exact.VALUES[name] for name in ("big", "chinese", "untyped")} | {"none": None}
    assert client.submit("dict", given).result() == given | {"seen": repr(given)}


def test_a_value_that_would_not_come_back_is_refused_by_field_name(client):
    runs = client.submit_many("refusing", [{"pick": field} for field in exact.REFUSED])
    for field, run in zip(exact.REFUSED, runs, strict=True):
        with pytest.raises(RunFailed, match=f"'n0' at step 1: Field {field}"):
            run.result()


@pytest.mark.parametrize("field", exact.REFUSED)
def test_an_input_that_would_not_arrive_exactly_is_refused_by_field_name(client, field):
    with pytest.raises((InvalidInput, RunFailed), match=f"Field {field}"):  # with no `pick`, its node fails otherwise
        client.submit("refusing", {field: exact.REFUSED[field][1]}).result()


def test_a_model_changed_in_place_keeps_its_changes(client):
    assert client.submit("counted", {"count": 1}).result() == {"count": 3, "notes": ["Model", "Model"]}


def test_langchain_messages_survive_a_checkpoint(client):
    messages = client.submit("langchain", {"messages": [HumanMessage("hi"), ("user", "there")]}).result()["messages"]
    assert [message["content"] for message in messages] == ["hi", "there", "", "AIMessage {'n': 1}"]


def nested(levels):
    return functools.reduce(lambda inside, _: [inside], range(levels), 0)


@pytest.mark.parametrize(
    ("graph", "given", "options", "message"),
    [
        ("counted", {"count": "many"}, {}, "Field count"),
        ("counted", {"count": None}, {}, "Field count"),
        ("counted", {"cuont": 1}, {}, "Did you mean 'count'"),
        ("counted", {}, {}, "required field 'count'"),
        ("counted", {}, {"thread_id": "new"}, "required field 'count'"),
        ("counted", [1], {}, "a dict"),
        ("dict", {"price": Decimal(1)}, {}, "Field price"),
        ("dict", {"deep": nested(limits.NESTING + 1)}, {}, "Field deep.*nested"),
        ("dict", {}, {"priority": "urgent"}, "high, normal, low"),
        ("dict", {}, {"thread": "t"}, "Did you mean 'thread_id'"),
        ("dict", {}, {"thread_id": "x" * (limits.NAME_LENGTH + 1)}, "thread_id"),
        ("dict", {}, {"timeout": 0}, "timeout"),
    ],
)
def test_a_bad_submit_is_refused_and_stores_no_run(client, graph, given, options, message):
    with pytest.raises(InvalidInput, match=message):
        client.submit(graph, given, user_id="refused", **options)
    assert client.runs(user_id="refused") == []


def test_one_bad_input_among_many_submits_none(client):
    with pytest.raises(InvalidInput, match="Input 1: Field count"):
        client.submit_many("counted", [{"count": 1}, {"count": "x"}], user_id="refused")
    assert client.runs(user_id="refused") == []


def test_an_unknown_graph_or_run_is_named(client):
    with pytest.raises(NotFound, match=r"no graph 'stesp'\. Did you mean 'steps'"):
        client.submit("stesp")
    with pytest.raises(NotFound, match="no run nope"):
        client.get("nope")


def test_sizes_and_nesting_work_up_to_their_limits_and_are_refused_past_them(client):
    for value in (nested(limits.NESTING), "x" * (limits.INPUT_BYTES - 100)):
        assert client.submit("steps", {"value": value}).result()["value"] == value
    with pytest.raises(LimitExceeded, match="The input"):
        client.submit("steps", {"value": "x" * limits.INPUT_BYTES})
    with pytest.raises(LimitExceeded, match="metadata"):
        client.submit("steps", metadata={"note": "x" * limits.METADATA_BYTES})


def test_a_300_step_conversation_stores_less_than_three_times_its_text(cluster, client):
    run = client.submit("conversation", {"until": 300, "size": 500})
    assert [message["content"] for message in run.result()["messages"]] == [f"{n:x>500}" for n in range(300)]
    assert 300 * 500 < min(stored := stored_bytes(cluster.url, run.id, run.thread_id)) <= max(stored) < 3 * 300 * 500


def test_ten_thousand_branches_arrive_in_order(client):
    assert client.submit("fan_out", {"width": 10_000}).result()["results"] == list(range(10_000))
