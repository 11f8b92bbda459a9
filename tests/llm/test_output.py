from decimal import Decimal

import pytest
from pydantic import BaseModel, Field

from orchestrator.llm import InvalidOutput, Price
from orchestrator.testing.model_server import call_tool, say


class Score(BaseModel):
    points: int = Field(le=10)
    fee: Decimal = Decimal("0.10")


class Tree(BaseModel):
    children: list["Tree"]


@pytest.mark.parametrize(
    ("kind", "said", "parsed"),
    [
        (Score, Score(points=3), Score(points=3)),
        (Score, '```json\n{"points": 3}\n```', Score(points=3)),
        (list[int], {"value": [1, 2]}, [1, 2]),
        (Tree, {"children": [{"children": []}]}, Tree(children=[Tree(children=[])])),
    ],
)
async def test_output_is_parsed_into_its_type(llm, server, kind, said, parsed):
    server.play([said])
    assert (await llm.chat("Go.", output=kind)).parsed == parsed
    assert server.requests[0].body["response_format"]["json_schema"]["schema"]["type"] == "object"


async def test_an_invalid_reply_gets_a_repair_turn_and_both_are_counted(llm_with, server, host):
    server.play([say('{"points": 11}', usage=(10, 1)), say('{"points": 10}', usage=(20, 2))])
    llm = llm_with(default=server.model(price=Price(1e6, 0)))
    reply = await llm.chat("Score it.", output=Score)
    assert (reply.parsed.points, reply.usage.total_tokens, reply.cost_usd) == (10, 33, 30)
    assert "points: Input should be less than or equal to 10" in server.requests[1].text
    assert list(host.shown().values()) == ['{"points": 10}']
    host.next_attempt()
    assert await llm.chat("Score it.", output=Score) == reply


async def test_output_that_stays_invalid_is_not_replayed(llm, server, host):
    server.play(["No.", "Still no.", {"points": 1}])
    with pytest.raises(InvalidOutput, match="Score"):
        await llm.chat("Score it.", output=Score)
    host.next_attempt()
    assert (await llm.chat("Score it.", output=Score)).parsed.points == 1


async def test_a_refusal_is_reported_and_not_repaired(llm, server):
    server.play([say(refusal="I cannot help.")])
    with pytest.raises(InvalidOutput, match="I cannot help"):
        await llm.chat("Score it.", output=Score)


@pytest.mark.parametrize(
    ("options", "asked"),
    [({"output": Score}, ["small", "small", "large"]), ({"accept": lambda r: "points" in r.text}, ["small", "large"])],
)
async def test_a_stronger_model_takes_over_from_the_original_prompt(llm_with, server, options, asked):
    server.play(lambda request: {"points": 9} if request.model == "large" else "Not sure.")
    llm = llm_with(default=server.model("small", escalate_to="strong"), strong=server.model("large"))
    assert (await llm.chat("Score it.", **options)).model == "large"
    assert [request.model for request in server.requests] == asked
    assert len(server.requests[-1].messages) == 1


async def test_prose_in_place_of_a_required_tool_call_is_sent_back(llm, server):
    server.play(["It is sunny.", call_tool("weather")])
    reply = await llm.chat("Weather?", tools=[{"name": "weather"}], tool_choice="required")
    assert [call.name for call in reply.tool_calls] == ["weather"]


async def test_a_model_without_schema_support_is_told_in_the_prompt(llm_with, server):
    server.play([{"points": 2}])
    llm = llm_with(default=server.model(structured_output="prompt"))
    assert (await llm.chat([("system", "Be fair."), "Score it."], output=Score)).parsed.points == 2
    system, _ = server.requests[0].messages
    assert system["content"].startswith("Be fair.") and '"points"' in system["content"]
    assert "response_format" not in server.requests[0].body
