"""Fail on a missing page, a broken link, or a page that needs the web.

Quarto exits 0 on all three. An argument names a folder that was left out of the site.
"""

import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

NOTEBOOKS = Path("nbs")
SITE = Path("_docs")
LEFT_OUT = set(sys.argv[1:])
LINK = re.compile(r'<(a|img|link|script)\b[^>]*? (?:href|src)="([^"]+)"')


def page_of(notebook: Path) -> Path:
    """A page keeps its notebook's folder, and drops its number."""
    name = re.sub(r"^\d+[a-z]?_", "", notebook.stem)
    return SITE / notebook.parent.relative_to(NOTEBOOKS) / f"{name}.html"


@cache
def anchors(page: Path) -> set[str]:
    return set(re.findall(r' id="([^"]+)"', page.read_text("utf-8")))


def link_faults(page: Path) -> Iterator[str]:
    for tag, link in LINK.findall(page.read_text("utf-8")):
        url = urlsplit(link)
        if url.netloc and tag != "a":
            yield f"{page} loads {link}, so it does not work offline"
        if url.scheme:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        if LEFT_OUT & set(target.parts):
            continue
        if url.path.startswith("/") or not target.exists():
            yield f"{page} links to {link}, which is missing"
        elif url.fragment and unquote(url.fragment) not in anchors(target):
            yield f"{page} links to {link}, whose heading is missing"


def faults() -> Iterator[str]:
    sidebar = Path("_quarto.yml").read_text("utf-8").split()
    pages = set()
    for notebook in sorted(NOTEBOOKS.rglob("*.ipynb")):
        if ".ipynb_checkpoints" in notebook.parts:
            continue
        page = page_of(notebook)
        if page in pages:
            yield f"{notebook} has the same page as another notebook: rename it"
        pages.add(page)
        if notebook.relative_to(NOTEBOOKS).as_posix() not in sidebar:
            yield f"{notebook} is not in the sidebar: add it to _quarto.yml"
        if page.exists():
            yield from link_faults(page)
        elif not LEFT_OUT & set(page.parts):
            yield f"{notebook} has no page"
    print(f"Checked the links of {sum(page.exists() for page in pages)} pages.")


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
