import pytest

from orchestrator.testing import Cluster

pytestmark = [pytest.mark.model, pytest.mark.timeout(1800)]

APP = '''
from typing import Literal

from orchestrator import Agent, tool


@tool
def get_weather(city: Literal["Paris", "Rome"]) -> str:
    """Weather for a city"""
    return {"Paris": "rainy", "Rome": "sunny"}[city]


def params(run):
    """A model this small must be made to call a tool, and then to stop."""
    return {"tool_choice": "required" if run.step == 1 else "none", "parallel_tool_calls": False, "max_tokens": 60}


graph = Agent("react", tools=[get_weather], temperature=0, params=params)
'''


def test_the_react_agent_completes_a_tool_call_on_a_cluster(real_model, worked_example, tmp_path):
    (tmp_path / "app.py").write_text(APP)
    model = {"OPENAI_BASE_URL": real_model.base_url, "OPENAI_API_KEY": "none", "ORCHESTRATOR_MODEL": real_model.name}
    with Cluster(tmp_path / "app.py", tmp_path / "data", workers=["llm", "tool"], env=model) as cluster:
        run = cluster.client.submit("react", {"messages": [*worked_example, "What is the weather in Paris?"]})
        state = run.result(300)
        path = [(event.node, event.data["pool"]) for event in run.events(types="task_succeeded")]
        streamed = "".join(event.data for event in run.events(types="token"))
    assert path == [("think", "llm"), ("get_weather", "tool"), ("think", "llm"), ("respond", "llm")]
    assert state["messages"][-2]["content"] == "rainy"
    assert "rain" in state["answer"] and streamed.endswith(state["answer"])
