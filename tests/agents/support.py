from orchestrator.testing.model_server import call_tool


def then_report(reply):
    """A script that makes these calls, and then answers with their results."""
    return lambda request: " | ".join(request.tool_results) if request.tool_results else reply


def result_of(agent, model, name, /, **arguments):
    model.play(then_report(call_tool(name, **arguments)))
    return agent.invoke({"messages": "Go."})["answer"]


def system(request):
    return request.messages[0]["content"] if request.messages[0]["role"] == "system" else ""


def assert_paired(messages):
    """What providers demand: each call is answered at once, and no result stands alone."""
    waiting = set()
    for message in messages:
        if message["role"] == "tool":
            waiting.remove(message["tool_call_id"])
        else:
            assert not waiting
            waiting = {call["id"] for call in message.get("tool_calls", ())}
    assert not waiting
