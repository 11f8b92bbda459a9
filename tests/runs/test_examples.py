import pytest

from orchestrator import RunFailed
from orchestrator.errors import InvalidInput
from orchestrator.testing.model_server import call_tool, http_error


def test_a_small_refund_is_paid_at_once(client):
    result = client.submit("refund", {"order": "A-1", "amount": "19.90"}).result()
    assert (result["outcome"], result["amount"]) == ("paid", "19.90")
    with pytest.raises(InvalidInput, match="amount"):
        client.submit("refund", {"order": "A-1", "amount": -5})


@pytest.mark.parametrize(("approved", "outcome"), [(True, "paid"), (False, "declined")])
def test_a_large_refund_waits_for_a_decision_that_fits_its_schema(client, approved, outcome):
    run = client.submit("refund", {"order": "A-2", "amount": "240.00"})
    run.wait()
    assert run.interrupts()[0].value["amount"] == "240.00"
    with pytest.raises(InvalidInput, match="approved"):
        run.resume({"approved": "maybe"})
    assert run.status() == "interrupted"
    run.resume({"approved": approved, "note": "Checked."})
    result = run.result()
    assert (result["outcome"], result["note"], bool(result["payment"])) == (outcome, "Checked.", approved)


def researcher(failing):
    def answer(request):
        if request.text.startswith("List"):
            return {"questions": ["Cost?", "Noise?", "Size?"]}
        if request.text.startswith("Write"):
            return request.text
        question = request.text.split()[-1]
        return http_error(400, "Refused.") if question in failing else f"About {question}"

    return answer


def test_research_joins_on_the_branches_that_are_left_and_starts_afresh_on_its_thread(client, model, thread):
    model.play(researcher(["Noise?"]))
    for _ in range(2):
        result = client.submit("research", {"topic": "pumps"}, thread_id=thread).result()
        assert [finding["answer"] for finding in result["findings"]] == ["About Cost?", "About Size?"]
        assert [(lost["question"], "Refused" in lost["error"]) for lost in result["lost"]] == [("Noise?", True)]
        assert "About Size?\n\nNoise?\nUnanswered." in result["report"]


def test_research_that_loses_every_branch_fails_with_the_cause(client, model):
    model.play(researcher(["Cost?", "Noise?", "Size?"]))
    with pytest.raises(RunFailed, match=r"No question was answered.*Refused"):
        client.submit("research", {"topic": "pumps"}).result()


@pytest.mark.parametrize(("city", "told"), [("Lisbon", '"conditions": "rain"'), ("Atlantis", "No place is known")])
def test_the_weather_agent_thinks_calls_its_tool_thinks_and_responds(client, model, city, told):
    model.play(lambda request: request.tool_results[0] if request.tool_results else call_tool("weather", city=city))
    run = client.submit("weather", {"question": f"Is it raining in {city}?"})
    assert told in run.result()["answer"]
    path = [(event.node, event.data["pool"]) for event in run.events(types="task_succeeded")]
    assert path == [("think", "llm"), ("tool", "tool"), ("think", "llm"), ("respond", "tool")]
