import pytest

from orchestrator import RunFailed
from orchestrator.errors import Conflict, NoResult, WaitTimeout


@pytest.mark.parametrize(
    ("fault", "kind", "step", "message"),
    [
        ("raise", "ZeroDivisionError", 2, "division by zero"),
        ("exit", "SystemExit", 2, "1"),
        ("large", "LimitExceeded", 2, "The node's result is"),
        ("router", "KeyError", 2, "in the router"),
        ("typo", "InvalidUpdate", 2, "Did you mean 'n1'"),
        ("wide", "LimitExceeded", 2, "Send them in groups"),
        ("loop", "LimitExceeded", 12, "max_visits"),
    ],
)
def test_a_fault_fails_only_its_run_and_leaves_its_state_readable(client, fault, kind, step, message):
    bad, good = client.submit_many("faulty", [{"value": fault}, {"value": "fine"}])
    with pytest.raises(RunFailed, match=message) as raised:
        bad.result()
    assert (raised.value.kind, raised.value.node, raised.value.step) == (kind, "n1", step)
    assert "Traceback" in raised.value.traceback
    assert bad.state()["log"][0] == "fine"
    assert good.result()["log"] == ["fine", 1.0]


def test_retry_reruns_only_what_failed(client, tmp_path):
    run = client.submit("flaky", {"value": str(tmp_path / "calls")})
    assert run.wait() == "failed"
    assert run.info().error.node == "child/n1"
    run.retry()
    assert run.result()["log"] == ["child", "flaky", "steady 1"]
    assert sorted(event.node for event in run.events(types="task_queued")) == ["n0", "n1", "n1", "steady"]
    with pytest.raises(Conflict, match="succeeded"):
        run.retry()


def test_retry_is_refused_once_the_thread_has_moved_on(client, thread):
    failed = client.submit("faulty", {"value": "raise"}, thread_id=thread)
    client.submit("faulty", {"value": "fine"}, thread_id=thread).result()
    with pytest.raises(Conflict, match="moved on"):
        failed.retry()


def test_a_workflow_retries_one_timeout_and_routes_another(client):
    assert client.submit("workflow").result()["log"] == ["NodeTimeout", 2, "report"]


def test_effects_and_model_calls_replay_through_retries_and_a_resume_but_not_a_fork(client, model, tmp_path):
    model.play(["once", "again"])
    run = client.submit("effects", {"value": str(keys := tmp_path / "keys")})
    run.wait()
    run.resume("yes")
    key, *rest = run.result()["log"]
    assert (rest, len(model.requests)) == (["once", "yes"], 1)
    assert keys.read_text().split() == [key, key]  # the call that failed, and the one that was journalled
    fork = run.fork(run.history()[1].checkpoint_id)
    fork.wait()
    fork.resume("no")
    other_key, *rest = fork.result()["log"]
    assert (other_key != key, rest) == (True, ["again", "no"])


def test_a_cancelled_run_has_no_result_and_can_be_retried(holding):
    run = holding()
    run.cancel()
    with pytest.raises(NoResult, match="cancelled"):
        run.result()
    holding.release()
    run.retry()
    assert run.result()["log"] == ["first", "held", "last"]


def test_a_wait_that_times_out_says_where_the_run_is_and_leaves_it_going(holding):
    run = holding()
    with pytest.raises(WaitTimeout, match="Node 'n1' is"):
        run.wait(timeout=0.05)
    holding.release()
    assert run.wait() == "succeeded"


def test_a_run_fails_at_its_own_timeout(client, tmp_path):
    with pytest.raises(RunFailed, match="RunTimeout"):
        client.submit("held", {"value": str(tmp_path / "never")}, timeout=0.1).result()


def test_a_pause_lets_the_running_node_finish_and_starts_no_other(holding):
    run = holding()
    run.pause()
    holding.release()
    while [event.node for event in run.events(types="task_succeeded")] != ["n0", "n1"]:
        assert run.status() == "paused"
    assert [event.node for event in run.events(types="task_queued")] == ["n0", "n1"]
    run.update_state({"log": ["edit"]})
    run.resume()
    assert run.result()["log"] == ["first", "edit", "held", "last"]
    with pytest.raises(Conflict, match="already ended"):
        run.pause()
