"""Stands in for the model: looks up the order, asks for a refund if the customer did, and reports the result."""

import re

from orchestrator.testing.model_server import call_tool


def answer(request):
    thanks = "Thank you for writing. " if "thank the customer" in request.messages[0]["content"] else ""
    turn = max(index for index, message in enumerate(request.messages) if message["role"] == "user")
    question = request.messages[turn]["content"]
    results = [message["content"] for message in request.messages[turn:] if message["role"] == "tool"]
    order = re.search(r"[A-Z]-\d+", question)
    if not order:
        return f"{thanks}Which order is it about?"
    if not results:
        return call_tool("look_up", order=order[0])
    if len(results) == 1 and "refund" in question.lower() and not results[0].startswith("Error:"):
        return call_tool("refund", order=order[0])
    return thanks + results[-1]
