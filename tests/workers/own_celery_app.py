"""An app that has a Celery app of its own, on the same Redis."""

import os

import celery

from orchestrator import START, StateGraph

theirs = celery.Celery("theirs", broker=os.environ["THEIR_BROKER"])
theirs.set_default()


@theirs.task(name="notify", ignore_result=True)
def notify():
    pass


def hand_over(state):
    notify.apply_async(queue="tool", connection=theirs.connection_for_write(os.environ["THEIR_BROKER"]))
    return {"current": celery.current_app.main}


graph = StateGraph(dict).add_node(hand_over).add_edge(START, "hand_over").compile(name="hand_over")
