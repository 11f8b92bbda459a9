"""Agents that hand a conversation to each other. On a thread, whoever answered last takes the next turn."""

from orchestrator.agents import Agent, Team
from orchestrator.agents.builtin import calculator, weather

BACK = {"reception": "Use it for any other subject."}

graph = Team(
    "handoff",
    [
        Agent(
            "reception",
            prompt="You greet travellers and pass them to the right desk.",
            handoffs={"costs": "It works out prices.", "packing": "It advises on clothes."},
        ),
        Agent("costs", prompt="You work out what a trip costs.", tools=[calculator], handoffs=BACK),
        Agent("packing", prompt="You say what to pack, given the weather.", tools=[weather], handoffs=BACK),
    ],
)
