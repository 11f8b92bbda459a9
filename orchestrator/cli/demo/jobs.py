"""The demo's questions, and the simulated model that takes them to the calculator."""

import asyncio
import random
import re

from orchestrator.testing.model_server import Answer, Request, call_tool

_SUMS = {
    "What is {}% of {}?": ["{} * {} / 100"],
    "A van carries {} boxes. How many boxes do {} vans carry?": ["{} * {}"],
    "What are the area and the perimeter of a field of {} by {} metres?": ["{} * {}", "2 * ({} + {})"],
}
_REPLIES = ("That comes to {}.", "They carry {} boxes.", "Its area is {} square metres, and its perimeter {} metres.")
_THINKING_SECONDS = (0.2, 2.5)


def questions(count: int) -> list[str]:
    forms, numbers = list(_SUMS), random.Random(0)
    return [forms[n % len(forms)].format(numbers.randint(11, 99), numbers.randint(120, 990)) for n in range(count)]


async def simulated_model(request: Request) -> Answer | str:
    """It does no arithmetic: each figure in an answer has come back from the tool."""
    await asyncio.sleep(random.uniform(*_THINKING_SECONDS))
    question = next(message["content"] for message in request.messages if message["role"] == "user")
    form, numbers = re.sub(r"\d+", "{}", question), re.findall(r"\d+", question)
    if request.tool_results:
        return _REPLIES[list(_SUMS).index(form)].format(*request.tool_results)
    first, *others = (expression.format(*numbers) for expression in _SUMS[form])
    answer = call_tool("calculator", expression=first)
    for expression in others:
        answer = answer.and_call("calculator", expression=expression)
    return answer
