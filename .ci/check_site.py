"""Fail on a notebook without a page, a broken link within the site, or a page that needs the web. Quarto exits 0 on all three."""

import re
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

SITE = Path("_docs")


def faults() -> list[str]:
    found, pages = [], set()
    for notebook in sorted(Path("nbs").glob("*.ipynb")):
        page = SITE / (re.sub(r"^\d+[a-z]?_", "", notebook.stem) + ".html")
        if page in pages:
            found.append(f"{notebook} has the same page as another notebook: rename it")
        pages.add(page)
        if not page.exists():
            found.append(f"{notebook} has no page")
            continue
        for tag, link in re.findall(
            r'<(a|img|link|script)\b[^>]*? (?:href|src)="([^"]+)"', page.read_text()
        ):
            url = urlsplit(link)
            if url.netloc and tag != "a":
                found.append(f"{page} loads {link}, so it does not work offline")
            if url.scheme:
                continue
            target = SITE / unquote(url.path).lstrip("/") if url.path else page
            if not target.exists() or (
                url.fragment and f'id="{url.fragment}"' not in target.read_text()
            ):
                found.append(f"{page} links to {link}, which is missing")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
