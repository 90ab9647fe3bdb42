"""Uneven classes, and what the prompt ensemble tells others: its speed and its held-out probabilities."""

import pickle
import time
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax

import uqlit
from uqlit.bayespe import label_bias
from uqlit.models.protocols import LabelScores
from uqlit.teachers.shares import choose_bias

TASK = uqlit.Task(["ham", "spam"], ["{text}?", "{text}!"])
LABELS = ["spam" if row % 20 == 19 else "ham" for row in range(200)]
TEXTS = [f"{label} {row}" for row, label in enumerate(LABELS)]


class Right:
    """Favours the label that a text begins with, by a margin that varies, and adds `lean`."""

    name = "right"

    def __init__(self, lean=0, pause=0):
        self.lean = lean
        self.pause = pause
        self.asked = []

    def label_logprobs(self, prompts, labels, advance=None):
        self.asked += [prompt.text for prompt in prompts]
        time.sleep(self.pause * len(prompts))
        logits = []
        for prompt in prompts:
            label, row = prompt.text.split()
            margin = 2 + np.sin(int(row))
            logits.append([margin * (name == label) for name in labels])
        return LabelScores(log_softmax(np.add(logits, self.lean), -1), ["ok"] * len(prompts))


def accuracy(teacher, texts=TEXTS, labels=LABELS):
    return uqlit.evaluate(teacher.predict(texts), labels)["accuracy"]


def known(rows, labels=LABELS):
    return [label if row in rows else None for row, label in enumerate(labels)]


@pytest.mark.parametrize("lean", [0, [6, 0], [0, 6]])
@pytest.mark.parametrize("rows", [range(19), range(10, 29), range(10), range(60)])
def test_the_labels_that_exist_overrule_even_classes(rows, lean):
    with pytest.warns(UserWarning, match="not equally frequent"):
        teacher = uqlit.PromptEnsemble(Right(lean), TASK).fit(TEXTS, known(rows))
    assert accuracy(teacher) == 1


def test_without_labels_the_assumption_is_stated():
    with pytest.warns(UserWarning, match="equally frequent.*class_shares"):
        teacher = uqlit.PromptEnsemble(Right(), TASK).fit(TEXTS)
    assert accuracy(teacher) < 0.7


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("lean", [0, [6, 0], [0, 6]])
@pytest.mark.parametrize(
    "shares", [{"ham": 0.95, "spam": 0.05}, {"Spam": 0.08}, pd.Series(LABELS).value_counts(normalize=True)]
)
def test_given_shares_replace_it(shares, lean):
    assert accuracy(uqlit.PromptEnsemble(Right(lean), TASK, class_shares=shares).fit(TEXTS)) == 1


@pytest.mark.filterwarnings("ignore:The labels show")
@pytest.mark.parametrize(("shares", "rows"), [({"a": 0.85}, []), (None, range(19))])
def test_several_rare_classes(shares, rows):
    labels = ["a"] * 17 + ["b", "c", "d"]
    labels *= 10
    texts = [f"{label} {row}" for row, label in enumerate(labels)]
    task = uqlit.Task(list("abcd"), TASK.prompts)
    teacher = uqlit.PromptEnsemble(Right([0, 5, 0, 2]), task, class_shares=shares)
    assert accuracy(teacher.fit(texts, known(rows, labels)), texts, labels) == 1


@pytest.mark.parametrize(("classes", "labels"), [(2, 8), (50, 40)])
def test_even_classes_are_seldom_overruled(classes, labels):
    rng = np.random.default_rng(0)
    kept = 0
    for _ in range(40):
        y = rng.integers(classes, size=100)
        lean = np.linspace(2, 0, classes)
        logprobs = (2 * np.eye(classes)[y] + rng.normal(size=(100, classes)) + lean)[:, None]
        y[labels:] = -1
        with warnings.catch_warnings(action="ignore"):
            kept += np.array_equal(choose_bias(logprobs, y), label_bias(logprobs, y))
    assert kept >= 38


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_shares": [0.95, 0.05]}, "must map"),
        ({"class_shares": {"eggs": 0.5}}, "no class"),
        ({"class_shares": {"ham": 0.5, "HAM": 0.5}}, "twice"),
        ({"class_shares": {"ham": 95, "spam": 5}}, "write 0.05"),
        ({"class_shares": {"ham": float("nan")}}, "between 0 and 1"),
        ({"class_shares": {"ham": "0.9"}}, "between 0 and 1"),
        ({"class_shares": {"ham": 0.9, "spam": 0.5}}, "add up to 1.4"),
        ({"class_shares": {"ham": 0.9}, "recipe": "paper"}, "no use"),
    ],
)
def test_bad_shares_are_refused_before_the_model_loads(options, message):
    with pytest.raises(uqlit.InputError, match=message):
        uqlit.PromptEnsemble("no such model", TASK, **options)


def test_timed_texts_are_not_asked_again():
    model = Right(pause=0.002)
    teacher = uqlit.PromptEnsemble(model, TASK, recipe="paper")
    assert teacher.seconds_per_text(["", " "]) == 0
    assert teacher.seconds_per_text(TEXTS[:30]) >= 0.004
    assert len(set(model.asked)) == 8
    teacher.fit(TEXTS[:30])
    assert sorted(model.asked) == sorted(TEXTS[:30] * 2)


def test_scores_timed_without_examples_are_not_used_with_them():
    model = Right()
    teacher = uqlit.PromptEnsemble(model, TASK, shots=2, recipe="paper")
    teacher.seconds_per_text(TEXTS)
    model.asked.clear()
    teacher.fit(TEXTS, LABELS)
    assert set(model.asked) == set(TEXTS)


def test_held_out_probabilities_do_not_see_the_labels_of_their_fold():
    model = Right()
    teacher = uqlit.PromptEnsemble(model, TASK, shots=2).fit(TEXTS, LABELS)
    model.asked.clear()
    folds = np.arange(200) // 50
    probs = teacher.held_out(TEXTS, LABELS, folds)
    spoiled = teacher.held_out(TEXTS, ["spam"] * 50 + LABELS[50:], folds)

    np.testing.assert_array_equal(probs[:50], spoiled[:50])
    assert np.nanmax(abs(probs - spoiled)[50:]) > 0.05
    examples = {text for of_prompt in teacher.examples_ for text, _ in of_prompt}
    assert np.isnan(probs[:, 0]).tolist() == [text in examples for text in TEXTS]
    assert not model.asked


def test_a_teacher_pickled_without_the_newer_attributes_still_fits():
    teacher = uqlit.PromptEnsemble(Right(), TASK)
    for name in ("_beam", "_shares", "_timed", "_penalty"):
        vars(teacher).pop(name, None)
    assert accuracy(pickle.loads(pickle.dumps(teacher)).fit(TEXTS, LABELS)) == 1
