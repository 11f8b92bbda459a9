from typing import Literal

import pytest
from pydantic import BaseModel

from orchestrator.llm import LLM, ContextOverflow, Models
from tests.llm.memory_host import MemoryHost

pytestmark = [pytest.mark.model, pytest.mark.timeout(1800)]  # The first test also waits for the downloads.

CITY = {"type": "object", "required": ["city"], "properties": {"city": {"type": "string", "enum": ["Paris", "Rome"]}}}
WEATHER = {"name": "get_weather", "description": "Weather for a city", "parameters": CITY}


class Capital(BaseModel):
    city: Literal["Paris", "Rome"]


@pytest.fixture
async def host():
    return MemoryHost()


@pytest.fixture
async def llm(real_model, host):
    models = Models({"default": real_model})
    yield LLM(models, host, None)
    await models.aclose()


async def test_a_reply_streams_and_reports_its_usage(llm, host):
    reply = await llm.chat("What is the capital of France?")
    assert "Paris" in reply.text
    assert len(host.data("token")) > 1 and host.shown() == {reply.message["id"]: reply.text}
    assert not reply.usage.estimated and reply.usage.output_tokens >= len(host.data("token"))


async def test_a_tool_is_called_and_its_result_is_taken_back(llm, worked_example):
    messages = [*worked_example, "What is the weather in Paris?"]
    reply = await llm.chat(messages, tools=[WEATHER], tool_choice="required", parallel_tool_calls=False)
    [call] = reply.tool_calls
    assert (call.name, call.arguments) == ("get_weather", {"city": "Paris"})
    answer = await llm.chat([*messages, reply.message, {"role": "tool", "tool_call_id": call.id, "content": "rainy"}])
    assert "rain" in answer.text


async def test_structured_output_fits_its_type(llm):
    reply = await llm.chat("What is the capital of France? Answer in JSON.", output=Capital)
    assert reply.parsed == Capital(city="Paris")


async def test_a_prompt_beyond_the_context_is_named_as_such(llm):
    with pytest.raises(ContextOverflow):
        await llm.chat("word " * 5000)
