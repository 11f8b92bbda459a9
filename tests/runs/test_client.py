import asyncio
import inspect
import itertools

import pytest
import redis

from orchestrator import AsyncClient, Client
from orchestrator.client.blocking import Run
from orchestrator.client.handle import AsyncRun
from orchestrator.errors import InvalidInput, Unavailable


def test_events_carry_values_updates_and_tasks(client):
    events = list(client.submit("steps", {}).events())
    assert [event.type for event in events] == [
        *("status", "values"),
        *("task_queued", "task_succeeded", "updates", "values") * 2,
        "status",
    ]
    assert [event.data for event in events if event.type == "updates"] == [
        {"n0": {"log": ["a"]}},
        {"n1": {"log": ["b"]}},
    ]
    assert [event.data["log"] for event in events if event.type == "values"] == [[], ["a"], ["a", "b"]]


def test_a_reader_that_leaves_and_comes_back_gets_no_gap_and_no_repeat(client, model):
    model.play(["One two three."])
    run, seen = client.submit("chatter", {}), []
    while part := list(itertools.islice(run.events(after=seen[-1].seq if seen else None), 37)):
        seen += part
    assert seen == list(run.events())
    assert [event.seq for event in seen] == list(range(1, len(seen) + 1))
    assert [(event.path, event.data) for event in seen if event.type == "custom"] == [(("n0",), n) for n in range(300)]
    assert "".join(event.data for event in seen if event.type == "token") == "One two three."
    with pytest.raises(InvalidInput):
        next(run.events(after=-1))


def test_taking_a_field_out_of_an_event_or_a_state_leaves_it_in_the_others(client):
    run = client.submit("steps", {"value": 1})
    for event in run.events(types="values"):
        assert event.data.pop("value") == 1
    for state in run.history()[:-1]:
        assert state.pop("value") == 1


def test_a_bound_method_gets_its_workers_resources_and_the_runs_options(client):
    runs = client.submit_many("whereabouts", [{}] * 20, user_id="ann", metadata={"ticket": 7})
    seen = [run.result()["value"] for run in runs]
    assert [[in_process, *options] for in_process, _, *options in seen] == [[True, "ann", {"ticket": 7}]] * 20
    assert len({opened for _, opened, *_ in seen}) <= 2


async def test_the_blocking_client_works_inside_a_running_loop(cluster):
    with Client(cluster.url) as client:
        run = client.submit("steps")
        assert list(run.events(types="values"))[-1].data == run.result() == {"log": ["a", "b"]}


def test_an_async_client_outlives_a_loop(cluster):
    client = AsyncClient(cluster.url)

    async def submit():
        async with client:
            return await client.submit("steps")

    async def finish(run):
        async with client:
            return await run.result()

    assert asyncio.run(finish(asyncio.run(submit()))) == {"log": ["a", "b"]}


@pytest.mark.parametrize(("blocking", "asynchronous"), [(Client, AsyncClient), (Run, AsyncRun)])
def test_both_clients_have_the_same_methods(blocking, asynchronous):
    def public(kind):
        return {name for name, _ in inspect.getmembers(kind, inspect.isfunction) if not name.startswith("_")}

    assert public(blocking) == public(asynchronous) - {"session"}


async def test_thousands_of_waiters_share_a_few_connections_and_do_not_poll(cluster, holding, thread):
    with redis.Redis.from_url(cluster.url) as server:
        first = holding(thread_id=thread)
        before = {connection["id"] for connection in server.client_list()}
        async with AsyncClient(cluster.url) as client:
            runs = [await client.get(first.id), *await client.submit_many("steps", [{}] * 50, thread_id=thread)]
            reader, looks = client.session().reader, []
            read = reader.run
            reader.run = lambda run_id, **options: looks.append(run_id) or read(run_id, **options)
            waiters = asyncio.gather(*(run.wait() for run in runs * 60))
            while len(looks) < 3060:
                await asyncio.sleep(0.01)
            await asyncio.sleep(0.5)
            assert len(looks) == 3060
            assert len({connection["id"] for connection in server.client_list()} - before) <= 10
            holding.release()
            assert set(await waiters) == {"succeeded"}


def test_no_redis_gives_one_line_that_says_what_to_do(tmp_path):
    with Client(f"unix://{tmp_path}/absent.sock") as client, pytest.raises(Unavailable, match="Redis") as raised:
        client.submit("steps")
    assert "\n" not in str(raised.value)
