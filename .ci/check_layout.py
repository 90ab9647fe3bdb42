"""Open every page in Chromium, and fail on what a reader would stumble over."""

import shutil
import sys
from collections.abc import Iterator
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from playwright.sync_api import Page, sync_playwright

SITE = Path("_docs")
PHONE = {"width": 390, "height": 844}
LAPTOP = {"width": 1280, "height": 800}
BROWSER_FLAGS = ["--disable-background-networking", "--disable-component-update"]

ON_A_PHONE = """() => {
  const faults = [];
  const root = document.documentElement;
  if (root.scrollWidth > root.clientWidth)
    faults.push(`scrolls sideways on a phone, to ${root.scrollWidth} px`);
  for (const chart of document.querySelectorAll(".cell-output img"))
    if (chart.width < 0.9 * chart.naturalWidth)
      faults.push("shrinks a chart on a phone");
  return faults;
}"""
ON_A_LAPTOP = """() => {
  const faults = [];
  for (const fold of document.querySelectorAll("details.code-fold")) fold.open = true;
  for (const code of document.querySelectorAll("div.sourceCode, pre.sourceCode"))
    if (code.scrollWidth > code.clientWidth + 1)
      faults.push(`has code wider than its column: ${code.innerText.slice(0, 40)}`);
  for (const formula of document.querySelectorAll("span.math"))
    if (!formula.querySelector(".katex"))
      faults.push(`has a formula that is not drawn: ${formula.innerText}`);
  for (const cell of document.querySelectorAll(".cell-output :is(td, th)"))
    if (cell.innerText.endsWith("..."))
      faults.push(`cuts a table short: ${cell.innerText}`);
  return faults;
}"""


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments: object) -> None:
        pass


def layout_faults(tab: Page, url: str) -> Iterator[str]:
    tab.set_viewport_size(PHONE)
    tab.goto(url)
    tab.evaluate("document.fonts.ready")
    yield from tab.evaluate(ON_A_PHONE)
    tab.set_viewport_size(LAPTOP)
    yield from tab.evaluate(ON_A_LAPTOP)


def search_faults(tab: Page, site: str, query: str) -> Iterator[str]:
    """A guide and a reference page must come before any internals."""
    tab.goto(f"{site}/index.html")
    tab.locator(".aa-Input").first.fill(query)
    links = tab.locator("a.search-result-link")
    links.first.wait_for()
    addresses = " ".join(links.evaluate_all("links => links.map(a => a.pathname)"))
    before_internals = addresses.partition("/internals/")[0]
    for folder in ("/guides/", "/reference/"):
        if folder not in before_internals:
            yield f"A search for {query!r} finds nothing in {folder} before internals"


def faults() -> Iterator[str]:
    handler = partial(QuietHandler, directory=SITE)
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    Thread(target=server.serve_forever, daemon=True).start()
    site = f"http://127.0.0.1:{server.server_port}"
    pages = [
        page.relative_to(SITE).as_posix()
        for page in sorted(SITE.rglob("*.html"))
        if "quarto-document-content" in page.read_text("utf-8")
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=BROWSER_FLAGS
        )
        tab = browser.new_page()
        for page in pages:
            for fault in layout_faults(tab, f"{site}/{page}"):
                yield f"{page} {fault}"
        for query in ("distill", "hosted"):
            yield from search_faults(tab, site, query)
    print(f"Checked the layout of {len(pages)} pages.")


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
