"""An agent that notices when it gets nowhere or is unsure: a nudge, then a new strategy, then a person answers."""

from orchestrator.agents import Agent, Unstuck
from orchestrator.agents.builtin import calculator, weather

graph = Agent("unstuck", tools=[calculator, weather], unstuck=Unstuck(patience=1, min_confidence=0.7, ask_person=True))
