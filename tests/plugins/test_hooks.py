import json

import pytest
import redis

from orchestrator import App, Command, Plugin, RunFailed
from orchestrator.errors import GraphError

TRACE = {"use": ["trace"]}


@pytest.fixture
def calls(cluster):
    with redis.from_url(cluster.url, socket_timeout=40) as store:

        def following(run, count):
            return [json.loads(store.blpop(f"calls:{run.id}", 30)[1]) for _ in range(count)]

        yield following


def test_plugins_run_in_order_and_pass_data_to_later_ones_and_to_nodes(client, calls):
    run = client.submit("work", {"greeting": "hi"}, metadata=TRACE)
    assert run.result(30)["data"] == {"first": "hi", "second": "hi"}
    assert calls(run, 4) == [
        ["first", "before", {}],
        ["second", "before", {"first": "hi"}],
        ["first", "after", None],
        ["second", "after", None],
    ]


def test_a_plugin_whose_condition_is_not_met_is_left_out(client):
    assert client.submit("work", {}).result(30) == {"data": {}}


def test_after_run_is_told_of_a_failure_and_again_after_a_retry(client, calls):
    run = client.submit("work", {"fail": True}, metadata=TRACE)
    assert calls(run, 4)[2:] == [["first", "after", "ValueError"], ["second", "after", "ValueError"]]
    run.update_state({"fail": False})
    run.retry()
    assert calls(run, 2) == [["first", "after", None], ["second", "after", None]]


def test_after_run_is_told_of_a_cancel(client, calls):
    run = client.submit("work", {"ask": True}, metadata=TRACE)
    run.wait(30)
    run.cancel()
    assert calls(run, 4)[2:] == [["first", "after", "Cancelled"], ["second", "after", "Cancelled"]]


@pytest.mark.parametrize(
    ("how", "message"), [("refuse", "Not today"), ("break", "first failed, so the run is refused")]
)
def test_a_refusal_skips_later_guards_but_no_after_run_and_leaves_the_thread_alone(client, calls, how, message):
    client.submit("work", {"kept": 1}, thread_id=how).result(30)
    run = client.submit("work", {"kept": 2}, thread_id=how, metadata=TRACE | {how: "first"})
    with pytest.raises(RunFailed, match=message):
        run.result(30)
    assert [call[:2] for call in calls(run, 1)] == [["first", "before"]]
    assert calls(run, 2) == [["first", "after", "Refused"], ["second", "after", "Refused"]]
    assert client.latest(how).state()["kept"] == 1


def test_a_resume_calls_no_guard_but_a_new_run_that_answers_does(client):
    run = client.submit("work", {"ask": True, "greeting": "once"}, metadata=TRACE)
    run.wait(30)
    run.update_state({"greeting": "twice"})
    run.resume("yes")
    assert run.result(30)["data"]["first"] == "once"
    client.submit("work", {"ask": True}, thread_id="taken-over").wait(30)
    answering = client.submit("work", Command(resume="yes"), thread_id="taken-over", metadata={"use": ["guards"]})
    with pytest.raises(RunFailed, match="no credentials"):
        answering.result(30)


def test_on_event_gets_every_event_once_in_order_even_after_it_failed(client, calls):
    run = client.submit("work", {}, metadata={"use": ["flaky"]})
    events = [[event.seq, event.type] for event in run.events()]
    assert calls(run, len(events)) == events


def test_an_app_without_plugins_plans_no_hook_tasks():
    plan = App().hook_plan
    assert not (plan.guards or plan.follows_events or plan.follows_ends)


@pytest.mark.parametrize(("plugins", "problem"), [([Plugin(), Plugin()], "is taken"), ([Plugin], "not an instance")])
def test_an_app_refuses_plugins_that_it_could_not_tell_apart_or_call(plugins, problem):
    with pytest.raises(GraphError, match=problem):
        App(plugins=plugins)
