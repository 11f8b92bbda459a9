import re
from urllib.parse import unquote, urlsplit

from tests.docs.pages import BLOCK, PAGES, ROOT

TARGET = re.compile(r'\]\(([^)\s]+)|^\[[^\]]+\]: (\S+)|(?:src|href)="([^"]+)"', re.MULTILINE)


def anchors(path):
    headings = re.findall(r"^#+ (.+)", BLOCK.sub("", path.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken_links(path):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", path.read_text()))
    for link in (urlsplit("".join(groups)) for groups in TARGET.findall(prose)):
        target = path.parent / unquote(link.path) if link.path else path
        if not link.scheme and not (target.exists() and (not link.fragment or link.fragment in anchors(target))):
            yield link.geturl()


def test_every_relative_link_leads_to_a_file_and_heading_that_exist():
    assert [f"{path.relative_to(ROOT)}: {link}" for path in PAGES for link in broken_links(path)] == []


def test_a_missing_file_or_heading_counts_as_broken(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b`\n[`x`](#a-b) [x](page.md#c) ![x](gone.png) [x](https://example.com) `a[0](b)`")
    assert list(broken_links(page)) == ["page.md#c", "gone.png"]
