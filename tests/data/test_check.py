import json

import pytest

from orchestrator.engine.records import FORMAT
from tests.data.sample import load_sample
from tests.data.support import APP, cli


@pytest.fixture
def check(origin, vacant, tmp_path):
    """Checks the stored sample against its app with some text replaced, and gives the reasons by thread."""
    load_sample(FORMAT, origin.url, vacant.prefix)
    threads = {info.id: info.thread_id for info in vacant.runs()}

    def run(replacements, *flags):
        source = APP.read_text()
        for old, new in replacements.items():
            source = source.replace(old, new)
        (app := tmp_path / "new_version.py").write_text(source)
        done = cli(origin.url, "check", app, "--json", *flags, prefix=vacant.prefix)
        misfits = {threads[misfit["id"]]: misfit["reason"] for misfit in json.loads(done.stdout)}
        assert done.returncode == bool(misfits)
        return misfits

    return run


def test_a_change_that_no_pending_step_needs_passes(check):
    assert check({'"greet"': '"welcome"', "    laps: int": "    laps: int\n    added: str"}) == {}


def test_runs_whose_next_node_or_graph_is_gone_are_listed(check):
    gone = "its next node 'then' is gone"

    assert check({'"then"': '"later"', 'name="plain"': 'name="simple"'}, "--retryable") == {
        **dict.fromkeys(["running", "in a subgraph", "interrupted", "backing off", "failed"], gone),
        "queued": "its graph is gone",
    }


def test_states_and_inputs_that_no_longer_fit_are_listed(check):
    misfits = check({"import os": "import os, uuid", "    text: str": "    text: uuid.UUID"})

    assert misfits.keys() == {"running", "in a subgraph", "interrupted", "backing off", "queued"}
    assert misfits["running"] == "its field 'text' holds a value that no longer fits its type"
    assert misfits["queued"].startswith("its input no longer fits")
