import re
from pathlib import Path

import pytest


@pytest.mark.parametrize("page", ["graphs", "runs", "porting-from-langgraph"])
def test_the_samples_of_a_page_run_and_their_assertions_hold(cluster, monkeypatch, page):
    monkeypatch.setenv("ORCHESTRATOR_REDIS_URL", cluster.url)
    text = (Path(__file__).parents[2] / "docs" / f"{page}.md").read_text()
    samples, names = re.findall(r"```python\n(.*?)```", text, re.DOTALL), {"__name__": __name__}
    assert samples
    try:
        exec("\n".join(samples), names)
    finally:
        if "client" in names:
            names["client"].close()
