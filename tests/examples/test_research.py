import pytest

from tests.examples.support import copy_of


@pytest.mark.slow
def test_a_lost_branch_is_joined_explained_and_mended_in_a_fork(tmp_path):
    with copy_of("research", tmp_path) as cli:
        first = cli("run", "research", {"question": "Can a grid run on renewables?"}, "--json").json
        run, state = first["id"], first["output"]
        assert [finding.partition(":")[0] for finding in state["findings"]] == ["solar", "wind", "storage"]
        assert state["lost"] == ["everything about the sea"] and "the sea: not covered" in state["report"]

        assert "though 1 task failed. ContextOverflow in 'investigate/researcher/think'" in cli("why", run).out
        shown = cli("show", run)
        assert shown.says(r"(\S+) +investigate/researcher/think .*failed: ContextOverflow") == "2.3"
        assert "everything about the sea" in shown.says("Its subgraph's state: (.*)")
        assert shown.says(rf"orchestrator fork {run} --step (\d+)") == "1"

        topics = {"topics": ["solar", "wind", "tidal", "storage"]}
        fork = cli("fork", run, topics, "--step", 1, "--follow", "--json").json
        assert len(fork["output"]["findings"]) == 4 and not fork["output"].get("lost")
        assert "Tides can be predicted" in fork["output"]["report"]
        assert cli("why", fork["id"]).out == "It succeeded.\n"
        assert {"plan": 1} not in cli("show", fork["id"], "--json").json["path"]
        assert cli("show", run, "--json").json["state"] == state
