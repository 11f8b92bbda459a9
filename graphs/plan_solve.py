"""Plan, solve, critique: subtasks run in parallel where they can, and an answer that scores under 8 goes back."""

from orchestrator.agents import Planner

from . import react

graph = Planner("plan_solve", react.graph, pass_score=8, max_revisions=2)
