"""The report on a classifier: its verdict, its next step and its tables."""

import html
import re
import shlex
from dataclasses import replace

import numpy as np
import pytest

from uqlit import Prediction
from uqlit.entropy import decompose
from uqlit.evaluation import page
from uqlit.evaluation.advice import conclusion, judgement, next_steps
from uqlit.evaluation.findings import Findings, Run
from uqlit.evaluation.report import to_report


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch):
    """Charts are slow to draw, and the report's notebook draws them."""
    monkeypatch.setattr(page, "_svg", lambda chart: "<svg></svg>")


def predicting(guesses, classes):
    probs = 0.8 * np.eye(len(classes))[guesses] + 0.2 / len(classes)
    texts = [f"text {row}" for row in range(len(probs))]
    return Prediction(classes, probs, *decompose(probs[:, None]), ["ok"] * len(probs), texts)


def findings_of(rows=100, classes=("no", "yes"), run=None, **right):
    """Each named model is right on that many of the first rows, and else says the next class."""
    classes = list(classes)
    y = np.arange(rows) % len(classes)
    guesses = {name: (y + (np.arange(rows) >= count)) % len(classes) for name, count in right.items()}
    predictions = {name: predicting(each, classes) for name, each in guesses.items()}
    return Findings(predictions, [classes[c] for c in y], {}, run=run or Run())


def words_of(report):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", report)).split())


EMBEDDINGS = Run(teacher="embeddings")


@pytest.mark.parametrize(
    "student, run, says, does",
    [
        (60, Run(), "is worse than the baseline", "distill TRAIN --out DIR-embeddings --teacher embeddings"),
        (79, Run(), "is worse than the baseline", "--teacher embeddings"),
        (80, Run(), "about as accurate", "--teacher embeddings"),
        (95, Run(), "is ahead", "calibrate DIR"),
        (81, EMBEDDINGS, "about as accurate", "calibrate DIR"),
        (60, replace(EMBEDDINGS, labelled_only=75), "is worse", "--teacher embeddings --max-rows 75"),
        (60, EMBEDDINGS, "is worse", "--encoder"),
    ],
)
def test_the_verdict_and_the_command(student, run, says, does):
    findings = findings_of(student=student, baseline=80, run=run)
    verdict, step, *_ = conclusion(findings)
    assert says in verdict and does in step
    assert ("may be chance" in verdict) == (student == 79)
    assert ("language model" in verdict) == (run.teacher == "prompts" and student < 95)


def test_a_student_that_loses_to_its_teacher_and_to_a_constant():
    verdict = judgement(findings_of(student=40, teacher=90))
    assert "worse than its teacher (0.900)" in verdict and "would score 0.500" in verdict
    assert "no baseline" in verdict


def test_a_command_survives_the_shell():
    run = Run("a b; c.csv", "$out/", file_flags=["--text-column", "it's"], other_flags=["--seed", "3"])
    words = shlex.split(next_steps(findings_of(student=60, baseline=80, run=run))[0].command)
    assert words[2:5] == ["a b; c.csv", "--out", "$out-embeddings"]
    assert words[-4:] == ["--seed", "3", "--text-column", "it's"]


@pytest.mark.parametrize("labels", [None, [""] * 100, ["other"] * 100])
def test_without_classes_there_is_still_a_verdict_and_a_step(labels):
    findings = replace(findings_of(student=70, teacher=90), labels=labels, out_of_scope="other")
    words = words_of(to_report(findings))
    assert "nothing here says how often" in words and "uqlit evaluate DIR" in words
    assert "yes 50% 50 of 100" in words and "Accuracy" not in words


def test_of_many_classes_the_weakest_are_shown_and_the_rest_folded():
    findings = findings_of(300, [f"c{number}" for number in range(150)], student=299)
    shown, folded = map(words_of, to_report(findings).split("<details>"))
    assert "Recall c149 100% 1 of 1 50% 1 of 2 c0 67% 2 of 3 100% 2 of 2 c1 " in shown
    assert "The other 140 classes" in folded and "c148 100% 2 of 2" in folded
    assert "c149 c0 50% 1 of 2" in folded  # the one confusion
    assert "text 299 label c149 prediction c0" in folded


def test_out_of_scope_rows_are_counted_apart_and_unscored_rows_not_at_all():
    findings = findings_of(student=80)
    row = np.arange(100)
    student = replace(findings.student, unfamiliar=row >= 85, accept=(row > 0) & (row < 85))
    student.probs[0] = student.total[0] = np.nan
    labels = findings.labels[:80] + ["Other "] * 20
    words = words_of(to_report(Findings({"student": student}, labels, {}, out_of_scope="other")))
    assert "On 79 labelled test rows" in words and "right on every labelled row" in words
    assert "Test rows 0% 0 of 79 100% 79 of 79 Out of scope 75% 15 of 20 25% 5 of 20" in words
    assert "text 84 prediction" in words and "text 85 prediction" not in words
    assert "uqlit predict DIR" in words
    for term in ["Accuracy", "ECE", "NLL", "Brier", "Precision", "Recall", "Unfamiliar", "Accepted", "Total"]:
        assert f"{term}: " in words
