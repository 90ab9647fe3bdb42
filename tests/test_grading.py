"""Grading answers against references, and judging scores against the verdicts. All cases are model-written."""

import datetime
import json
import re
import time
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import uqlit
from uqlit.checking.grader import grade
from uqlit.checking.scores import CheckedAnswer, CheckScores
from uqlit.core.messages import InputError
from uqlit.core.rules import Threshold
from uqlit.data.tables import read_table
from uqlit.evaluation.answers import auroc_summary, auroc_table
from uqlit.evaluation.bootstrap import bootstrap_interval
from uqlit.evaluation.check_report import to_check_report

# A reference, the responses that give it, and those that do not.
CASES = [
    ("5", ["5", "It is 5.", "five", "5.0", "+5", "5km", "(5)", "**5**", "$5$", "3-5", "5个", "- 5"], []),
    ("5", [], ["15", "-5", "−5", "5.2", "0.5", ".5", "5,000", "1/5", "5:30", "2^5", "5²", "B5", "5th"]),
    (5, [], ["fifty-five", "twenty five", "five hundred", "5 million", "minus five", "five point two", ""]),
    (-5, ["-5", "x=-5", "x = −5", "negative five", "是-5"], ["5", "3-5", "-5.5"]),
    (12.0, ["twelve", "Twelve.", "12", "１２", "十二"], ["1, 2", "1 2", "twelve thousand", "112"]),
    ("twelve", ["12 nerves"], ["21"]),
    (0, ["0", "zero", "0.0"], ["10", "0.1", ""]),
    ("1,000", ["1000", "one thousand", "a thousand", "1e3"], ["1", "1,000,000", "100"]),
    ("0.5", [".5", "1/2", "½", r"$\frac{1}{2}$", "0.50"], ["5", "0.55", "1/0"]),
    ("3/4", ["3/4 time", "0.75"], ["6/8", "4/3"]),
    (1e-7, ["0.0000001"], ["1", "7"]),
    ("1.5 million", ["1,500,000", "one point five million", "150万"], ["1.5", "1.5 billion"]),
    (200, ["between one hundred and two hundred"], ["two hundred and five"]),
    (10**30 + 1, [str(10**30 + 1)], [str(10**30)]),
    (Decimal("2.50"), ["2.5"], ["25"]),
    ("50%", ["50 percent", "fifty per cent"], ["150%", "50 people"]),
    ("$5", ["5 dollars", "$5.00"], ["£5", "$50"]),
    ("1914-1918", ["from 1914 to 1918", "1914–1918"], ["1914"]),
    ("1930s", ["the 1930's"], ["1930", "1940s"]),
    ("July 4, 1776", ["the 4th of July 1776"], ["July 14, 1776"]),
    (datetime.date(1776, 7, 4), ["1776-07-04", "4 July 1776"], ["1776-04-07"]),
    ("third", ["3rd"], ["23rd", "twenty-third", "3"]),
    ("second", ["in seconds", "The second."], ["2", "a minute"]),
    ("(3, 4)", ["(3,4)"], ["(4, 3)"]),
    ("Gödel", ["Godel", "GÖDEL's", "Go\u0308del"], ["Gödelian"]),
    ("Lodz", ["Łódź"], []),
    ("the cell wall", ["Cell walls.", "a cell-wall"], ["cell", "wall", "stem cells", "the wall of a cell"]),
    ("gases", ["a gas"], ["gasoline"]),
    ("virus", ["viruses"], ["antivirus"]),
    ("bacteria", ["a bacterium"], []),
    ("leaf", ["leaves"], []),
    ("bodies", ["the body"], ["antibodies"]),
    ("India", [], ["indium", "Indiana"]),
    ("alkane", ["alkanes"], ["alkene"]),
    ("Ares", ["Ares did."], ["They are."]),
    ("polar", ["It is polar."], ["non-polar", "nonpolar"]),
    ("anion", ["anions"], ["an ion"]),
    ("inorganic", [], ["in organic matter"]),
    ("Sunlight", ["sun light"], []),
    ("U.S.A.", ["the USA"], []),
    ("H2O", ["H₂O"], ["H2O2"]),
    ("C", ["C.", "It is c"], ["C++", "C#", "cat"]),
    ("C++", ["in C++."], ["C"]),
    ("T", ["T"], ["I don't know"]),
    ("S", ["S"], ["It's O"]),
    ("A", ["A", "a", "A.", "(A)", "A) Paris", "**A**", "Answer: A", "The answer is A.", "答案是A"], []),
    ("A", [], ["B", "A dog", "It is a B", "B. A mammal", "Paris", "A+", "", "mañana", "A 5 kg mass"]),
    ("the", ["The.", 'The word is "the".'], ["The word is an.", "cat", ""]),
    ("I", ["I", "The symbol is I."], ["I think it is Fe", "Well, I'm not sure", "II", "So I say Fe"]),
    ("He", ["He", "Its symbol is He."], ["He is called Ne.", "Ask who he is"]),
    ("US", ["the US", "US", "the U.S."], ["Tell us.", "Russia"]),
    ("No", ["no", "No, it is not.", "The answer is no.", "False"], ["Yes, no doubt", "I have no idea"]),
    (True, ["True", "Yes."], ["False", "No"]),
    ("The Who", ["The Who", "It was the Who, in 1965"], ["I do not know who sang it"]),
    ("vitamin A", ["Vitamin A is"], ["vitamin C", "vitamin"]),
    ("A minor", ["in A minor"], ["E minor"]),
    ("北京", ["首都是北京。"], ["南京", "北方的京城"]),
    ("五", ["有五个", "5"], ["十五个", "五十", "五点二"]),
    ("统一", ["秦统一六国"], []),
    ("서울", ["수도는 서울입니다"], ["부산"]),
    ("काम", ["यह काम है"], ["कम", "कीमा"]),
    ("Москва", ["Это МОСКВА."], []),
    ("?", ["?", 'It is "?".'], ["What?", ""]),
    ("Mercury (planet)", ["Mercury"], ["planet"]),
    ("iron (III)", ["iron(III)"], ["iron (II)"]),
    ("Latin Language", ["Latin"], ["language"]),
    ("salt and water", ["water and salt"], ["salt"]),
    ("heat or light", ["light"], ["sound"]),
    (["Rome", None, 7], ["rome", "seven"], ["Milan", "None"]),
]


@pytest.mark.parametrize(("reference", "right", "wrong"), CASES, ids=[str(case[0]) for case in CASES])
def test_a_response_is_right_if_it_gives_the_reference(reference, right, wrong):
    responses = right + wrong
    verdicts = grade(responses, [reference] * len(responses))
    assert [response for response, verdict in zip(responses, verdicts) if verdict == 1] == right


def test_every_reference_gives_itself():
    references = [case[0] for case in CASES if isinstance(case[0], str)] + ["The The", "To be or not to be"]
    assert [text for text in references if not grade([text], [text])[0]] == []


def test_a_row_without_a_reference_has_no_verdict():
    missing = [None, "", " ", np.nan, pd.NA, pd.NaT, [], [""], "[]", np.array([])]
    assert np.isnan(grade(["Rome"] * len(missing), missing)).all()
    assert grade([None, 5], ["Rome", "five"]).tolist() == [0, 1]


@pytest.mark.parametrize("form", ["json in csv", "list in csv", "array in csv", "parquet", "jsonl"])
def test_lists_of_references_survive_a_file(form, tmp_path):
    lists = [["Rome", "l'Urbe"], ["Paris"], ["Bern", "Berne"]]
    cells = {"json in csv": map(json.dumps, lists), "array in csv": map(np.array, lists)}.get(form, lists)
    table = pd.DataFrame({"text": ["L'Urbe", "Rome", "Bern"], "answers": list(cells)})
    path = tmp_path / f"rows.{form.split()[-1]}"
    if form == "parquet":
        table.to_parquet(path)
        assert grade(table.text, pd.read_parquet(path).answers).tolist() == [1, 0, 1]
    elif form == "jsonl":
        table.to_json(path, orient="records", lines=True)
    else:
        table.to_csv(path, index=False)
    assert grade(table.text, read_table(path).answers).tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("responses", "references", "message"),
    [
        (["a", "b"], ["a"], "1 references for 2 responses"),
        (["a"], "a", "references must be a list"),
        ("a", ["a"], "responses must be a list"),
        (["a"], [{"text": ["a"]}], "row 1 is a dict"),
    ],
)
def test_bad_references_are_refused(responses, references, message):
    with pytest.raises(InputError, match=message):
        grade(responses, references)


@pytest.mark.parametrize("piece", ["9", "1,", "1.", "$ ", "a ", "hundred ", "(", "[", "一", "[''", " "])
def test_a_degenerate_text_is_graded_quickly(piece):
    text = piece * 3000 + "]"
    start = time.process_time()
    assert grade([text, "Paris"], ["Paris", text]).tolist() == [0, 0]
    assert time.process_time() - start < 2


def made_up(rows, **settings):
    """Checked answers whose confidence is calibrated, and their verdicts. The other scores are noisier."""
    rng = np.random.default_rng(0)
    confidence = rng.random(rows)
    right = rng.random(rows) < confidence
    logprob = confidence - 2 - rng.random(rows)
    entropy = (2 - confidence + rng.random(rows)).round(1)
    answers = [
        CheckedAnswer(
            f"Q{n}?", f"A{n}.", "ok", sure, logprob=of_answer, token_entropy=doubt, samples=[f"S{n}."]
        )
        for n, (sure, of_answer, doubt) in enumerate(zip(confidence, logprob, entropy))
    ]
    return CheckScores(answers, settings), right


def test_evaluate_gives_the_auroc_of_every_score():
    scores, right = made_up(300)
    scores.answers[0] = CheckedAnswer("Q?", "", "empty_answer")
    figures = uqlit.evaluate(scores, ["yes", None, *right[2:]])

    names = ["confidence", "logprob", "token_entropy"]
    keys = [f"{name}_auroc{end}" for name in names for end in ("", "_low", "_high")]
    assert list(figures) == [*keys, "accuracy", "ece", "rows", "skipped"]
    assert json.loads(json.dumps(figures)) == figures
    assert (figures["rows"], figures["skipped"], figures["accuracy"]) == (298, 2, right[2:].mean())
    for name, sign in zip(names, [1, 1, -1]):
        expected = roc_auc_score(right[2:], sign * scores.column(name)[2:])
        assert figures[f"{name}_auroc"] == pytest.approx(expected) and expected > 0.6


def test_the_ece_of_answers_is_that_of_the_confidence_in_being_right():
    answers = [CheckedAnswer("Q?", "A", "ok", confidence) for confidence in (0.25, 0.25, 0.95, 0.95)]
    assert uqlit.evaluate(CheckScores(answers, {}), [0, 0, 1, 0])["ece"] == pytest.approx(0.35)


def test_the_intervals_agree_with_the_bootstrap():
    scores, right = made_up(300)
    by_score = scores.by_score()

    def aurocs(rows):
        pairs = [score[rows][right[rows], None] - score[rows][~right[rows]] for score in by_score.values()]
        confidence, _, entropy = [(np.sign(gaps).mean() + 1) / 2 for gaps in pairs]
        return entropy, confidence - entropy

    low, high = bootstrap_interval(aurocs, 300)
    row = auroc_table(by_score, right).loc["token_entropy"]
    assert [row.low, row.lead_low, row.high, row.lead_high] == pytest.approx([*low, *high], abs=0.008)


def test_a_few_answers_in_perfect_order_prove_little():
    table = auroc_table({"confidence": np.array([0.1, 0.2, 0.8, 0.9]), "trust": np.ones(4)}, [0, 0, 1, 1])
    assert table.auroc.tolist() == [1, 0.5] and table.low["confidence"] < 0.5 and table.lead_low["trust"] < 0


def test_a_score_that_some_answers_lack_is_not_compared_silently():
    scores, right = made_up(300)
    is_clear = abs(scores.confidence - 0.5) > 0.3  # on these, the same score looks far better
    scores.answers[:] = [
        replace(answer, logprob=answer.confidence if clear else np.nan, trust=np.nan if n else 1.0)
        for n, (answer, clear) in enumerate(zip(scores, is_clear))
    ]
    with pytest.warns(UserWarning) as warned:
        figures = uqlit.evaluate(scores, right)
    of_trust, of_logprob = (str(warning.message) for warning in warned)
    assert "too few" in of_trust and "trust_auroc" not in figures
    assert figures["logprob_auroc"] > figures["confidence_auroc"] + 0.05
    assert f"same answers, {figures['logprob_auroc']:.3f}" in of_logprob
    assert figures["logprob_rows"] == is_clear.sum() and figures["rows"] == 300

    assert auroc_table(scores.by_score(), right).lead["logprob"] == 0
    page = to_check_report(scores, right)
    for text in (auroc_summary(scores.by_score(), right), page):
        assert f"Only {is_clear.sum()} of them have logprob" in text and "nan" not in text
    assert "Not drawn, since some answers have none: trust, logprob." in page


@pytest.mark.parametrize(
    ("verdicts", "message"),
    [
        ([True] * 4, "Every judged answer is right"),
        ([0, 0, None, ""], r"is wrong \(2 of them"),
        ([None] * 4, "No answer has both"),
        ([True, False], "2 verdicts for 4 scores"),
        (["right", "wrong"] * 2, "Write true or false"),
        ("correct", "must be a list"),
    ],
)
def test_verdicts_that_give_no_auroc_are_refused(verdicts, message):
    scores, _ = made_up(4)
    with pytest.raises(InputError, match=message):
        uqlit.evaluate(scores, verdicts)
    with pytest.raises(InputError, match=message):
        auroc_table(scores.by_score(), verdicts)


def test_answers_without_scores_and_things_that_are_not_scores():
    failed = CheckScores([CheckedAnswer(None, "", "empty_prompt")] * 2, {})
    with pytest.raises(InputError, match="No answer has both"):
        uqlit.evaluate(failed, [True, False])
    assert "\n" not in auroc_summary(failed.by_score(), [True, False])
    assert "2 empty_prompt" in to_check_report(failed, [True, False])
    assert "Answers checked: 0" in to_check_report(CheckScores([], {}), None)
    with pytest.raises(InputError, match="Cannot evaluate a list"):
        uqlit.evaluate([0.9, 0.1], [True, False])


def test_a_threshold_is_chosen_on_confidence():
    scores, right = made_up(500)
    threshold = uqlit.choose_threshold(scores, right, 0.3)
    assert threshold.accepted and threshold == uqlit.choose_threshold(scores.confidence, right, 0.3)


def shown_rows(page):
    return [int(row) - 1 for row in re.findall(r"<small>row (\d+)", page)]


def test_a_large_file_is_evaluated_quickly():
    scores, right = made_up(1000)
    repeated = scores.take(list(range(1000)) * 100)
    start = time.process_time()
    large = uqlit.evaluate(repeated, np.tile(right, 100))
    assert time.process_time() - start < 5
    small = uqlit.evaluate(scores, right)
    widths = [
        figures["confidence_auroc_high"] - figures["confidence_auroc_low"] for figures in (small, large)
    ]
    assert large["rows"] == 100_000 and widths[0] == pytest.approx(10 * widths[1], rel=0.01)


def test_with_verdicts_the_surest_errors_follow_the_least_sure_answers():
    scores, right = made_up(3000)
    page = to_check_report(scores, right)
    surest_errors = np.argsort(-scores.confidence * ~right)[:25].tolist()
    assert shown_rows(page) == np.argsort(scores.confidence)[:1000].tolist() + surest_errors
    assert f"S{surest_errors[0]}." in page and "3,000. Only the first 1,000 are shown" in page
    assert f"{(~right).sum():,}. Only the first 25 are shown" in page and len(page) < 1_000_000
    assert "It is ahead of logprob, token_entropy." in page


def test_without_verdicts_the_least_sure_answers_come_first():
    scores, _ = made_up(30)
    least_sure = np.argsort(scores.confidence).tolist()
    page = to_check_report(scores, None)
    assert shown_rows(page) == least_sure and "AUROC" not in page
    assert "a ranking, not a probability" in page and "Threshold" not in page
    all_right = to_check_report(scores, [True] * 30)
    assert shown_rows(all_right) == least_sure and "Every judged answer is right" in all_right


def test_the_report_of_a_calibrated_student_with_a_threshold():
    answers = [CheckedAnswer("Q?", "A", "ok", confidence) for confidence in (0.2, 0.7, 0.8, 0.9, 0.1)]
    threshold = Threshold(0.5, 0.2, 0.95, rows=300, accepted=100, errors=9)
    page = to_check_report(CheckScores(answers, {"calibrated": True}, threshold), [0, 0, 1, None, None])
    assert "is a probability" in page and "not a probability" not in page and "off by 0.367" in page
    assert (
        str(threshold) in page and "accepts 3 of 5 answers. Wrong among those with a verdict: 1 of 2" in page
    )
    assert (
        shown_rows(page) == [4, 0, 1, 2, 3, 1, 0]
        and "row 2, accepted" in page
        and "row 1, not accepted" in page
    )


def test_the_report_keeps_text_as_text_and_loads_nothing():
    markup = "<img src=x>{{ 7 * 7 }}\x1b\ud800"
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": markup}]
    answer = CheckedAnswer(chat, markup + "long" * 10_000, "ok", 0.5, logprob=-np.inf, samples=[markup])
    scores = CheckScores([answer, replace(answer, logprob=-1.0)], {"model": markup})
    page = to_check_report(scores, [False, True], references=[[markup], None])
    assert page.count("&lt;img src=x&gt;{{ 7 * 7 }}\\x1b") == 12 and len(page.encode()) < 30_000
    assert not re.search(r'<(img|script|link)|href="[^#]|url\(', page)
