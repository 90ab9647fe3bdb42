"""The page of `uqlit check --html`, in a real browser."""

import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from uqlit.checking.scores import CheckedAnswer, CheckScores, Sentence
from uqlit.evaluation.check_report import to_check_report
from uqlit.trust.answers import ScoredAnswer, Token
from uqlit.trust.heatmap import to_page

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium: run .ci/get-chromium")

HOSTILE = "\"'></p></mark><script>window.ran = 1</script><img src=x onerror='window.ran = 1'>{{ 7 * 7 }}"
LONG = "https://shop.example/" + "x" * 400


def answer(question, confidence, *sentences):
    """Each sentence is its text, and its other fields."""
    response = " ".join(text for text, _ in sentences)
    placed = [Sentence(text, at := response.index(text), at + len(text), **rest) for text, rest in sentences]
    return CheckedAnswer(question, response, "ok", confidence, samples=[question], sentences=placed)


ANSWERS = [
    answer("When do you close?", 0.9, ("At 6 pm.", {"support": 0.9, "passage": "We close at 6."})),
    answer(
        "Blah. " * 900 + "How do refunds work?",
        0.1,
        ("Hello 🦎!", {"support": 0.0, "claim": False}),
        ("Refunds take 2 days.", {"support": 0.02, "passage": "Refunds take 30 days."}),
        ("They go to your card.", {"support": 0.9, "agreement": 0.8, "passage": "To your card."}),
        ("退款免费。", {"agreement": 0.1, "instead": ["It costs 5 euros."] * 2}),
    ),
    answer(
        HOSTILE + LONG,
        0.3,
        (HOSTILE + LONG, {"support": 0.1, "agreement": 0, "passage": HOSTILE + LONG, "instead": [HOSTILE]}),
    ),
    CheckedAnswer(None, "", "unreadable"),
]
REPORT = to_check_report(CheckScores(ANSWERS, {"model": HOSTILE}), references=[HOSTILE] * 4)
FOCUSED = "document.activeElement.innerText"
SCROLLS_SIDEWAYS = "document.documentElement.scrollWidth > document.documentElement.clientWidth"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture(scope="module")
def tab(browser):
    """One tab, which is offline, and notes anything that a page asks for."""
    page = browser.new_page(offline=True)
    page.asked = []
    page.on("request", lambda request: page.asked.append(request.url))
    return page


def show(tab, html, width):
    tab.set_viewport_size({"width": width, "height": 844})
    tab.set_content(html)


def open_folds(tab):
    tab.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")


def test_doubtful_sentences_are_marked_with_their_evidence_and_the_least_sure_answer_is_first(tab):
    show(tab, REPORT, 1280)
    cards = tab.locator("article").all_inner_texts()
    assert [re.search(r"row (\d)", card)[1] for card in cards] == ["2", "3", "1"]
    assert "How do refunds work?" in cards[0] and "1 unreadable (row 4)" in tab.inner_text("body")
    marks = tab.locator("mark").all()
    assert [mark.inner_text() for mark in marks] == ["Refunds take 2 days.", "退款免费。", HOSTILE + LONG]
    for mark, said in zip(marks, ["Refunds take 30 days.", "2× It costs 5 euros.", HOSTILE]):
        evidence = tab.locator("#" + mark.get_attribute("aria-describedby"))
        left, right = mark.bounding_box(), evidence.bounding_box()
        assert said in evidence.inner_text()
        assert left["x"] + left["width"] <= right["x"] and abs(left["y"] - right["y"]) < 30


def test_the_keyboard_reaches_every_mark_and_opens_the_scores(tab):
    show(tab, REPORT, 1280)
    stops = []
    for _ in range(5):
        tab.keyboard.press("Tab")
        stops.append(tab.evaluate(FOCUSED))
    assert stops[2:] == ["Refunds take 2 days.", "退款免费。", "Scores and samples"]
    assert tab.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
    assert "To your card." not in tab.inner_text("body")
    tab.keyboard.press("Enter")
    assert "To your card." in tab.inner_text("body")


def test_text_stays_text_and_nothing_is_loaded(tab):
    show(tab, REPORT, 1280)
    open_folds(tab)
    assert tab.locator("script, img").count() == 0 and tab.evaluate("window.ran") is None
    assert tab.inner_text("body").count(HOSTILE) >= 8 and tab.asked == []


def test_the_pages_fit_a_phone(tab):
    rng = np.random.default_rng(0)
    scored = [CheckedAnswer("Q?", "A", "ok", x, x, x, -x, x, x) for x in rng.random(30)]
    with_verdicts = to_check_report(CheckScores(scored, {}), rng.random(30) < 0.5)
    heat_map = to_page([ScoredAnswer(LONG * 9, LONG, "ok", [Token(LONG, 0, len(LONG), 0.5, 0.1, [LONG])])])
    for html in (with_verdicts, heat_map, REPORT):
        show(tab, html, 390)
        open_folds(tab)
        assert not tab.evaluate(SCROLLS_SIDEWAYS)
    mark, evidence = (tab.locator(part).first.bounding_box() for part in ("mark", ".evidence"))
    assert 0 <= evidence["y"] - mark["y"] - mark["height"] < 20 and evidence["width"] > 300
