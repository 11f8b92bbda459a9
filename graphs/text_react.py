"""ReAct in text (Thought, Action, Observation), for a model that has no tool calls."""

from orchestrator.agents import Agent
from orchestrator.agents.builtin import calculator, weather

EXAMPLE = """Question: What is a third of 1,851?
Thought: This is arithmetic, so the calculator should do it.
Action: calculator
Action Input: {"expression": "1851 / 3"}
Observation: 617
Thought: That is the result.
Final Answer: A third of 1,851 is 617."""

graph = Agent("text_react", tools=[calculator, weather], style="text", examples=[EXAMPLE])
