import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator import limits
from orchestrator.errors import Conflict, InvalidInput, LimitExceeded, NoResult


def waiting(client, graph, given=None, **options):
    run = client.submit(graph, given, **options)
    assert run.wait() == "interrupted"
    return run, *run.interrupts()


def after_expiry(run):
    while not run.answers():
        time.sleep(0.02)
    return run.wait()


def test_a_waiting_run_is_in_the_inbox_and_keeps_who_answered_what_and_when(client, thread):
    run, asked = waiting(client, "ask", thread_id=thread)
    assert run.id in [info.id for info in client.runs(status="interrupted")]
    with pytest.raises(NoResult, match=asked.id):
        run.result()
    with pytest.raises(InvalidInput, match="waits for an answer"):
        run.resume()
    with pytest.raises(LimitExceeded):
        run.resume("x" * limits.UPDATE_BYTES)
    client.get(run.id).resume({asked.id: {"ok": True}}, by="ann")
    assert run.result()["log"] == ["before", {"ok": True}]
    (answer,) = run.answers()
    assert (answer.interrupt.value, answer.value, answer.by) == ("ok?", {"ok": True}, "ann")
    assert asked.asked_at <= answer.at <= time.time()


def test_answers_go_by_id_in_any_order_and_an_answered_task_finishes_at_once(client):
    run, a, b = waiting(client, "ask_both")
    with pytest.raises(InvalidInput, match=f"{a.id}, {b.id}"):
        run.resume("bare")
    run.resume({b.id: "B"})
    assert (run.wait(), run.interrupts()) == ("interrupted", [a])
    assert [event.node for event in run.events(types="task_succeeded")] == ["b"]
    run.resume("A")
    assert run.result()["log"] == ["A", "B"]


def test_of_racing_answers_one_stands_and_only_its_repeat_is_accepted(client):
    run, asked = waiting(client, "ask")
    with ThreadPoolExecutor(4) as pool:
        errors = [future.exception() for future in [pool.submit(run.resume, {asked.id: n}) for n in range(4)]]
    winner = errors.index(None)
    assert sum(isinstance(error, Conflict) for error in errors) == 3
    assert run.result()["log"] == ["before", winner]
    run.resume({asked.id: winner})
    with pytest.raises(Conflict, match="which stands"):
        run.resume({asked.id: "other"})


def test_an_unanswered_interrupt_expires_to_its_default(client):
    run = client.submit("ask", {"value": {"expires_in": 0.1, "default": "no"}})
    assert after_expiry(run) == "succeeded"
    assert run.result()["log"] == ["before", "no"]
    with pytest.raises(Conflict, match="expired"):
        run.resume({run.answers()[0].interrupt.id: "late"})


def test_an_expiry_with_no_default_fails_the_run_and_a_retry_asks_again(client):
    run = client.submit("ask", {"value": {"expires_in": 0.1}})
    assert after_expiry(run) == "failed"
    assert run.info().error.kind == "InterruptExpired"
    run.update_state({"value": None})
    run.retry()
    assert run.wait() == "interrupted"
    run.resume("in time")
    assert run.result()["log"] == ["before", "in time"]


def test_children_under_send_ask_and_advance_independently(client):
    run, first, second = waiting(client, "children")
    by_value = {asked.value[0]: asked for asked in (first, second)}
    assert (by_value[2].node, by_value[2].value) == ("child/n1", [2, 4])
    run.resume({by_value[2].id: "two"})
    assert (run.wait(), run.interrupts()) == ("interrupted", [by_value[1]])
    run.resume("one")
    assert run.result()["log"] == [2, "one", 4, "two"]


def test_an_interrupt_comes_up_from_the_deepest_subgraph_allowed(client):
    run, asked = waiting(client, "deep")
    assert asked.node.count("/") == limits.SUBGRAPH_DEPTH
    run.resume("up")
    assert run.result()["log"] == ["up"]


def test_a_cancelled_run_takes_no_answer(client):
    run, asked = waiting(client, "ask")
    run.cancel()
    assert (run.wait(), run.interrupts()) == ("cancelled", [])
    with pytest.raises(Conflict, match="already ended"):
        run.resume({asked.id: 1})
