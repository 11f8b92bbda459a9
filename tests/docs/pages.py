"""The project's Markdown pages, and a way to run their Python samples."""

import ast
import inspect
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md"), *ROOT.glob("deploy/**/*.md")]
)
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


def name_of(path):
    """What a page's test is called."""
    return "test_" + re.sub(r"\W", "_", str(path.relative_to(ROOT).with_suffix("")).removeprefix("docs/")).lower()


def samples_in(path):
    """Each is padded to its place on the page, so that a traceback names the page's line."""
    text = path.read_text()
    blocks = (block for block in BLOCK.finditer(text) if block[1] in ("python", "py"))
    return ["\n" * text.count("\n", 0, block.start(2)) + block[2] for block in blocks]


class Page:
    """Its samples run in order and share their `names`, as if a reader had typed them into one file."""

    def __init__(self, path):
        self.path, self.left, self.names = path, samples_in(path), {"__name__": "__main__"}

    def __getitem__(self, name):
        return self.names[name]

    def run_next(self, **given):
        """`given` are names that the sample takes for granted. A sample with a bare `await` must be awaited."""
        self.names |= given
        code = compile(self.left.pop(0), self.path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        return eval(code, self.names)

    def run(self, **given):
        while self.left:
            assert not inspect.iscoroutine(self.run_next(**given)), "Await this sample with run_next()."
