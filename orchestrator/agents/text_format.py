"""ReAct in plain text, for models without tool calls. The state holds ordinary tool calls all the same."""

import json
import re
from collections.abc import Sequence

from orchestrator.agents.conversation import Exchange, Message, calls_of, text_of, wire_call
from orchestrator.agents.tools import AnyTool

STOP = ["\nObservation:"]
FORMAT = """To use a tool, reply with these three lines and stop:
Thought: why this step helps
Action: the name of one tool
Action Input: its arguments, as a JSON object

The result comes back as an Observation. Once you can answer, reply with:
Thought: why you can answer now
Final Answer: the answer"""
EXAMPLE = """Question: How many chairs are in stock?
Thought: The stock tool knows this.
Action: stock
Action Input: {"item": "chair"}
Observation: 12
Thought: That is the number that was asked for.
Final Answer: There are 12 chairs in stock."""

# Models like to set the labels in bold, as headings, or to number them.
_LABEL = re.compile(
    r"^[ \t#*>-]*(thought|action[ _]input|action|observation|final[ _]answer)[ \d*]*[:：](?:\*\*)?", re.I | re.M
)
_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.S)


class Unreadable(ValueError):
    """Its message tells the model what to put right."""


def instructions(tools: Sequence[AnyTool], examples: Sequence[str]) -> str:
    listed = "\n".join(
        f"- {tool.name}: {tool.description} Arguments: {json.dumps(tool.parameters.schema, ensure_ascii=False)}"
        for tool in tools
    )
    shown = "\n\n".join(examples or [EXAMPLE])
    return f"Your tools:\n{listed or '(none)'}\n\n{FORMAT}\n\nExamples, whose tools may differ from yours:\n{shown}"


def render(exchange: Exchange) -> list[Message]:
    first, *results = exchange
    if first["role"] != "assistant":
        return exchange
    if not results:
        return [{"role": "assistant", "content": f"Final Answer: {text_of(first)}"}]
    lines = [f"Thought: {thought}"] if (thought := text_of(first)) else []
    lines += [f"Action: {call.name}\nAction Input: {call.raw_arguments}" for call in calls_of(first)]
    observed = "\n".join(f"Observation: {text_of(result)}" for result in results)
    return [{"role": "assistant", "content": "\n".join(lines)}, {"role": "user", "content": observed}]


def parse(reply: Message, tools: Sequence[AnyTool]) -> Message:
    """The reply as a native one. The first action or answer counts: whatever follows an action is made up."""
    text = _THINKING.sub("", text_of(reply))
    labels = list(_LABEL.finditer(text))
    kinds = [label[1].lower().replace("_", " ") for label in labels]
    ends = [*(label.start() for label in labels[1:]), len(text)]
    for index, (label, kind) in enumerate(zip(labels, kinds, strict=True)):
        if kind == "final answer" and (answer := text[label.end() :].strip()):
            return {"role": "assistant", "content": answer, "id": reply["id"]}
        if kind == "action":
            name = text[label.end() : ends[index]].strip(" \t\r\n`*'\"[]")
            has_input = kinds[index + 1 : index + 2] == ["action input"]
            written = text[labels[index + 1].end() : ends[index + 1]] if has_input else ""
            call = wire_call(f"call_{reply['id'].replace('-', '')[-24:]}", name, _arguments(written, name, tools))
            thought = _LABEL.sub("", text[: label.start()]).strip()
            return {"role": "assistant", "content": thought or None, "tool_calls": [call], "id": reply["id"]}
    raise Unreadable("it has neither an Action nor a Final Answer")


def _arguments(written: str, name: str, tools: Sequence[AnyTool]) -> object:
    written = written.strip().strip("`").strip()
    written = re.sub(r"\Ajson\s+(?={)", "", written)  # the language of a code fence
    if not written:
        return {}
    if written.startswith("{"):
        try:
            return json.JSONDecoder(strict=False).raw_decode(written)[0]
        except (ValueError, RecursionError) as error:
            raise Unreadable(f"its Action Input is not valid JSON ({error})") from None
    required: Sequence[str] = next(
        (tool.parameters.schema.get("required", ()) for tool in tools if tool.name == name), ()
    )
    if len(required) != 1:
        raise Unreadable("its Action Input is not a JSON object")
    try:
        return {required[0]: json.loads(written)}
    except (ValueError, RecursionError):
        return {required[0]: written}
