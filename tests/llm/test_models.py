import traceback
from pathlib import Path

import pytest

from orchestrator.errors import SetupError
from orchestrator.llm import KeyRefused, Model, Models, Price, Usage
from orchestrator.llm.usage import cost_usd
from orchestrator.testing.model_server import ModelServer, say

KEY = "sk-test-0123456789"


async def test_the_call_then_the_node_then_the_default_then_the_variable_choose_the_model(
    llm_with, server, monkeypatch
):
    with pytest.raises(SetupError, match="ORCHESTRATOR_MODEL"):
        await llm_with().chat("Hi")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("ORCHESTRATOR_MODEL", "variable")
    await llm_with(node_model="node", default=Model("declared")).chat("Hi", model="call")
    await llm_with(node_model="node", default=Model("declared")).chat("Hi")
    await llm_with(default=Model("declared")).chat("Hi")
    await llm_with().chat("Hi")
    assert [request.model for request in server.requests] == ["call", "node", "declared", "variable"]


async def test_openai_variables_go_only_to_their_own_url(llm_with, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Secret: {KEY}")
    with ModelServer() as other:
        llm = llm_with(same=Model("a", base_url=server.url + "/"), other=Model("b", base_url=other.url))
        for name in ("undeclared", "same", "other"):
            await llm.chat("Hi", model=name)
    assert [request.headers["authorization"] for request in server.requests] == [f"Bearer {KEY}"] * 2
    assert KEY not in str(other.requests[0].headers) and "authorization" not in other.requests[0].headers


async def test_a_key_is_read_from_a_dotenv_file_as_editors_save_it(llm_with, server):
    Path(".env").write_bytes(f'\ufeffTEST_MODEL_KEY="{KEY} "\r\n'.encode())
    await llm_with(default=server.model(api_key_env="TEST_MODEL_KEY")).chat("Hi")
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        (Model("gpt-4o"), "Set OPENAI_API_KEY"),
        (Model("m", base_url="http://127.0.0.1/v1", api_key_env="TEST_MODEL_KEY"), "Set TEST_MODEL_KEY"),
        (Model("m", api_key="sk-one\ntwo"), "HTTP forbids"),
    ],
)
def test_a_missing_or_mangled_key_is_named_before_any_request(model, advice):
    with pytest.raises(KeyRefused, match=advice):
        Models({}).endpoint(model)


async def test_a_key_that_the_provider_quotes_appears_nowhere(llm_with, host):
    with ModelServer(api_key="another") as server:
        model = server.model(api_key=KEY, base_url=f"{server.url}?key={KEY}")
        with pytest.raises(KeyRefused, match="Incorrect API key") as caught:
            await llm_with(default=model).chat("Hi")
    assert KEY not in "".join([*traceback.format_exception(caught.value), repr(model), repr(host.events)])


@pytest.mark.parametrize(
    "options",
    [
        {"base_url": "localhost:8000"},
        {"base_url": f"http://me:{KEY}@localhost/v1"},
        {"api_key_env": KEY},
        {"api_key": KEY, "api_key_env": "KEY"},
        {"price": 3},
        {"timeout": 0},
        {"max_tokens_param": "tokens"},
    ],
)
def test_a_bad_declaration_names_the_option_and_not_the_key(options):
    with pytest.raises(SetupError, match=next(iter(options))) as caught:
        Model("m", **options)
    assert KEY not in str(caught.value)


async def test_a_listed_price_applies_only_where_the_provider_is_known(llm_with, server):
    server.play(lambda request: say("Hi", usage=(1_000_000, 0)))
    llm = llm_with(local=server.model("gpt-4o-mini"), proxied=server.model("gpt-4o-mini", provider="openai"))
    assert (await llm.chat("Hi", model="local")).cost_usd is None
    at_openai = cost_usd(Models({}).endpoint(Model("gpt-4o-mini", api_key=KEY)), Usage(1_000_000, 0))
    assert (await llm.chat("Hello", model="proxied")).cost_usd == at_openai > 0


def test_cached_input_has_its_own_price():
    endpoint = Models({}).endpoint(Model("m", api_key=KEY, price=Price(10, 20, cached_input=1)))
    assert cost_usd(endpoint, Usage(3_000_000, 1_000_000, cached_tokens=2_000_000)) == 32
