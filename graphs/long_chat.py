"""A conversation of any length: submit each turn with the same thread_id. The model sees a summary and the latest."""

from orchestrator.agents import Agent, Summary
from orchestrator.agents.builtin import calculator, weather

graph = Agent("long_chat", tools=[calculator, weather], memory=Summary(keep=10))
