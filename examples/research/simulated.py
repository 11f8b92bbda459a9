"""Stands in for the model. Its plan has one topic that is too broad: the provider refuses that prompt as too long."""

from orchestrator.testing.model_server import call_tool, http_error

TOO_BROAD = "everything about the sea"


def answer(request):
    if request.text.startswith("List the topics"):
        return {"topics": ["solar", "wind", TOO_BROAD, "storage"]}
    if request.text.startswith("Write a report"):
        return " ".join(request.text.splitlines()[1:])
    if not request.tool_results:
        return call_tool("search", topic=request.text)
    if any(message["content"] == TOO_BROAD for message in request.messages):
        return http_error(400, "This model's maximum context length is 128000 tokens.", code="context_length_exceeded")
    return request.tool_results[-1]
