from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator import Command
from orchestrator.errors import Conflict, InvalidInput

WHOLE_RUN = ["first", "held", "last"]


def test_runs_on_a_thread_continue_its_state_in_order(client, thread):
    runs = client.submit_many("steps", [{"log": [n]} for n in range(12)], thread_id=thread)
    assert runs[-1].result()["log"] == [entry for n in range(12) for entry in (n, "a", "b")]
    assert runs[0].result()["log"] == [0, "a", "b"]
    assert client.latest(thread).id == runs[-1].id


def test_a_required_field_is_needed_only_once_on_a_thread(client, thread):
    client.submit("counted", {"count": 0}, thread_id=thread)
    assert client.submit("counted", {}, thread_id=thread).result()["count"] == 4


def test_a_submit_to_a_busy_thread_is_queued_or_rejected(client, holding, thread):
    busy = holding(thread_id=thread)
    with pytest.raises(Conflict, match=busy.id):
        client.submit("held", {}, thread_id=thread, if_busy="reject")
    queued = client.submit("held", {}, thread_id=thread)
    assert queued.status() == "queued"
    assert busy.id in queued.why()
    holding.release()
    assert queued.result()["log"] == WHOLE_RUN * 2


@pytest.mark.parametrize(("if_busy", "kept"), [("interrupt", ["busy", "first"]), ("rollback", [])])
@pytest.mark.parametrize("earlier", [[], WHOLE_RUN], ids=["new thread", "used thread"])
def test_a_submit_may_stop_the_current_run_and_keep_or_undo_its_steps(client, holding, thread, if_busy, kept, earlier):
    if earlier:
        client.submit("held", {}, thread_id=thread).result()
    busy = holding(["busy"], thread_id=thread)
    run = client.submit("held", {"value": None}, thread_id=thread, if_busy=if_busy)
    assert run.result()["log"] == earlier + kept + WHOLE_RUN
    assert (busy.status(), busy.state()["log"]) == ("cancelled", [*earlier, "busy", "first"])


def test_no_input_goes_on_from_where_the_thread_stopped_with_fresh_loop_guards(client, thread):
    for laps in (10, 20):
        run = client.submit("faulty", {"value": "loop"} if laps == 10 else None, thread_id=thread)
        assert run.wait() == "failed"
        assert len(run.state()["log"]) == 1 + laps


def test_a_resume_submit_continues_the_thread_and_may_be_repeated_with_its_key(client, thread):
    client.submit("ask_twice", {}, thread_id=thread).wait()
    for answer in ("one", "two"):
        options = {"thread_id": thread, "idempotency_key": f"{thread} {answer}"}
        run = client.submit("ask_twice", Command(resume=answer), **options)
        run.wait()
        assert client.submit("ask_twice", Command(resume=answer), **options).id == run.id
    assert run.result()["log"] == ["one", "two"]
    for key in (None, f"{thread} three"):
        with pytest.raises(Conflict):
            client.submit("ask_twice", Command(resume="three"), thread_id=thread, idempotency_key=key)


def test_a_resume_submit_goes_ahead_of_queued_runs_and_leaves_them_queued(client, thread):
    client.submit("ask", {}, thread_id=thread).wait()
    queued = client.submit("steps", {}, thread_id=thread)
    with pytest.raises(InvalidInput, match="of the graph 'ask'"):
        client.submit("steps", Command(resume="yes"), thread_id=thread)
    client.submit("ask", Command(resume="yes"), thread_id=thread)
    assert queued.result()["log"] == ["before", "yes", "a", "b"]


def test_of_racing_resume_submits_the_first_stands(client, thread):
    client.submit("ask", {}, thread_id=thread).wait()
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(client.submit, "ask", Command(resume=n), thread_id=thread) for n in range(4)]
    (winner,) = [n for n, future in enumerate(futures) if not isinstance(future.exception(), Conflict)]
    assert futures[winner].result().result()["log"] == ["before", winner]


def test_an_idempotency_key_names_one_request_of_one_user(client, thread):
    def submit(given, **options):
        return client.submit("dict", given, idempotency_key=thread, **options).id

    with ThreadPoolExecutor(4) as pool:
        (run_id,) = set(pool.map(submit, [{"a": 1, "b": 2}, {"b": 2, "a": 1}] * 4))
    with pytest.raises(Conflict, match=run_id):
        submit({"a": 2})
    assert submit({"a": 2}, user_id="another") != run_id
    first, again = (client.submit_many("dict", [{}, {}], idempotency_key=thread) for _ in range(2))
    assert [run.id for run in first] == [run.id for run in again]
    assert first[0].id != first[1].id
