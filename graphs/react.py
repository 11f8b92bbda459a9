"""ReAct with native tool calls: think, run each call as its own task, think again, respond.

orchestrator run react '{"messages": ["What is 17% of 2340?"]}'
"""

from orchestrator.agents import Agent
from orchestrator.agents.builtin import calculator, weather

graph = Agent(
    "react",
    description="Answers questions, with a calculator and the current weather.",
    prompt="Answer briefly. Use the tools for arithmetic and for the weather; never guess either.",
    tools=[calculator, weather],
)
