import asyncio

import openai
import pytest
from langchain_openai import ChatOpenAI

from orchestrator.llm import Price
from orchestrator.testing.model_server import call_tool, http_error, say

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
def client(llm_with, server):
    llm = llm_with(default=server.model(price=Price(1e6, 0), api_key="the-declared-key"))
    return openai.AsyncOpenAI(base_url=server.url, api_key="the-callers-key", http_client=llm.http_async_client())


async def test_the_openai_client_gets_retries_events_prices_and_the_journal(client, server, host):
    server.play([say("a wrong start").cut(), say("Hi there", usage=(5, 2))])
    first = await client.chat.completions.create(model="simulated", messages=HELLO)
    host.next_attempt()
    assert await client.chat.completions.create(model="simulated", messages=HELLO) == first
    assert (first.choices[0].message.content, first.usage.total_tokens) == ("Hi there", 7)
    assert host.shown() == {first.id: "Hi there"}
    assert host.data("model_reply")[-1]["cost_usd"] == 5
    assert [request.headers["authorization"] for request in server.requests] == ["Bearer the-callers-key"] * 2


async def test_a_streaming_caller_gets_its_tool_calls(client, server):
    server.play([call_tool("f", a=1).and_call("g")])
    async with client.chat.completions.stream(model="simulated", messages=HELLO) as stream:
        calls = (await stream.get_final_completion()).choices[0].message.tool_calls
    assert [(call.function.name, call.function.arguments) for call in calls] == [("f", '{"a": 1}'), ("g", "{}")]


async def test_a_failure_keeps_its_class_and_is_not_retried_by_the_caller(client, server):
    server.play(lambda request: http_error(429, code="insufficient_quota"))
    with pytest.raises(openai.RateLimitError, match="Add credit"):
        await client.chat.completions.create(model="simulated", messages=HELLO)
    assert len(server.requests) == 1


async def test_embeddings_are_carried_and_other_endpoints_are_refused(client, server, host):
    assert len((await client.embeddings.create(model="vectors", input="one")).data[0].embedding) == 64
    with pytest.raises(openai.BadRequestError, match=r"ctx\.once"):
        await client.responses.create(model="simulated", input="Hello")
    assert (len(server.requests), len(host.journal)) == (1, 1)


async def test_langchain_works_from_coroutines_and_from_plain_functions(llm, server, host):
    server.play([call_tool("weather", city="Rome"), "It is sunny."])
    chat = ChatOpenAI(
        model="simulated",
        base_url=server.url,
        api_key="key",
        http_client=llm.http_client(),
        http_async_client=llm.http_async_client(),
    )
    for _ in range(2):
        assert (await chat.ainvoke("Weather?")).tool_calls[0]["args"] == {"city": "Rome"}
        assert await asyncio.to_thread(lambda: "".join(part.text for part in chat.stream("So?"))) == "It is sunny."
        host.next_attempt()
    assert len(server.requests) == len(host.data("model_reply")) == 2
