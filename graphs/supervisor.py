"""A supervisor that delegates. Each sub-agent gets its task alone, and only its answer comes back."""

from orchestrator.agents import Agent
from orchestrator.agents.builtin import calculator, weather

graph = Agent(
    "supervisor",
    prompt="Give each part of the request to the right agent, at the same time where you can. Then answer.",
    sub_agents=[
        Agent("mathematician", description="Does arithmetic.", prompt="You do arithmetic.", tools=[calculator]),
        Agent("forecaster", description="Knows the weather anywhere.", prompt="You report weather.", tools=[weather]),
    ],
)
