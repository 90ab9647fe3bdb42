"""How `uqlit distill` reads labels and divides rows. No model is loaded."""

import re
import shlex
import warnings

import numpy as np
import pandas as pd
import pytest

from uqlit import InputError
from uqlit.commands.labels import doubts
from uqlit.commands.plan import FileLayout, Guarantee, class_counts, plan
from uqlit.commands.splitting import choose_rows
from uqlit.core.texts import UNLABELLED, copy_key, encode_labels
from uqlit.evaluation.held_out import OUT_OF_SCOPE


@pytest.fixture
def planned(tmp_path):
    """The plan for some (text, label) pairs, and its warnings."""

    def make(pairs, layout=None, test=None, most=None, seed=0, **promise):
        paths = [rows and tmp_path / name for rows, name in [(pairs, "train.csv"), (test, "test.csv")]]
        for rows, path in zip([pairs, test], paths):
            if rows:
                pd.DataFrame(rows, columns=["text", "label"]).to_csv(path, index=False)
        with warnings.catch_warnings(record=True, action="always") as said:
            job = plan(*paths, None, layout or FileLayout(), most, Guarantee(**promise), seed)
        return job, "\n".join(str(warning.message) for warning in said)

    return make


def rows_of(**counts):
    return [(f"{label} number {n}", label) for label, count in counts.items() for n in range(count)]


def many(classes, each):
    return rows_of(**{f"intent {n}": each for n in range(classes)})


def keys(rows):
    return set(map(copy_key, rows.texts))


def test_copies_stay_on_one_side_whatever_their_spelling_or_label(planned):
    spellings = [str, str.upper, "{}!".format, " {} ".format]
    rows = [(spell(text), label) for text, label in rows_of(good=50, bad=50) for spell in spellings]
    rows += [(f"{text}.", "") for text, _ in rows[::4]] + [(text, "good") for text, _ in rows[::12]]
    job, _ = planned(rows, max_error=0.1, coverage=0.9)
    parts = [keys(job.train), keys(job.test), keys(job.held)]
    assert list(map(len, parts)) == [40, 10, 50] and len(set.union(*parts)) == 100
    assert all(job.held.labels + job.test.labels)


def test_copies_do_not_count_towards_a_guarantee(planned):
    with pytest.raises(InputError, match="at least 29.*there are 12.*168 labelled rows are copies"):
        planned(rows_of(good=12, bad=12) * 8, max_error=0.1, coverage=0.9)


@pytest.mark.parametrize("seed", range(3))
def test_a_frequent_text_is_seen_by_the_guarantee_and_does_not_swamp_the_test(planned, seed):
    rows = rows_of(good=150, bad=150) + [("thanks", "good"), ("thanks", "bad")] * 100
    assert planned(rows, seed=seed, max_error=0.1)[0].held.texts.count("thanks") == 200
    assert planned(rows, seed=seed)[0].train.texts.count("thanks") == 200


def test_copies_of_training_texts_leave_the_test_file(planned):
    train = rows_of(good=5, bad=5)
    job, said = planned(train, test=[("GOOD number 1.", "good"), ("Another", "bad")])
    assert job.test.texts == ["Another"] and "1 texts" in said and "left out" in said
    job, said = planned(train, test=train)
    assert len(job.test.texts) == 10 and "too good" in said and "trained on" in job.about_test


def test_77_classes_are_all_in_every_part(planned):
    job, said = planned(many(77, 10), max_error=0.05)
    assert class_counts(job).drop_duplicates().to_dict("records") == [{"train": 4, "test": 1, "held out": 5}]
    assert not said


@pytest.mark.parametrize(("classes", "each", "most"), [(150, 1, None), (40, 2, None), (30, 20, 35)])
def test_no_class_loses_its_last_label(planned, classes, each, most):
    job, said = planned(many(classes, each) + [(f"text {n}", "") for n in range(20)], most=most)
    assert len(set(job.train.labels) - {""}) == classes and job.test.texts and not said


def test_classes_that_a_flag_or_their_size_keeps_from_a_job_are_named(planned):
    assert "No label of 'intent" in planned(many(30, 5), most=10)[1]
    assert "No row of 'rare' is held out" in planned(rows_of(good=99, bad=99, rare=1), coverage=0.9)[1]
    unlabelled = [(f"text {n}", "") for n in range(10)]
    job, said = planned(rows_of(good=30, bad=30) + unlabelled, max_error=0.05, held_out=60)
    assert len(job.held.texts) == 60 and "No label of 'bad', 'good'" in said


def test_any_rows_are_divided_by_text_and_every_class_trains():
    rng = np.random.default_rng(0)
    for seed in range(150):
        rows = rng.integers(2, 300)
        y = rng.choice([OUT_OF_SCOPE, UNLABELLED, *range(6)], rows, p=rng.dirichlet(np.full(8, 0.5)))
        text = rng.integers(rng.integers(1, 2 * rows), size=rows)
        spare = max(len(set(text[y != UNLABELLED])) - len(set(y[y >= 0])), 0)
        held = rng.integers(spare + 1)
        parts = choose_rows(y, None, True, held, seed, text)
        texts = [set(text[part]) for part in parts]
        assert sum(map(len, texts)) == len(set(text)) and len(texts[2]) == held
        assert set(y[y >= 0]) <= set(y[parts[0]])
        assert set(np.flatnonzero(y != UNLABELLED)) <= set().union(*parts)


def test_rows_out_of_scope_are_held_out_and_tested_in_proportion_and_never_train(planned):
    rows = rows_of(good=200, bad=200, OOS=100)
    rows += [(text, "") for text, label in rows if label == "OOS"]
    job, said = planned(rows, FileLayout(oos_label="oos"), max_error=0.1)
    assert job.task.labels == ["bad", "good"] and not said
    assert class_counts(job).loc["(out of scope)"].tolist() == pytest.approx([0, 4, 80], abs=1)
    assert not any("OOS" in text for text in job.train.texts) and len(job.outside) > 10
    assert "No row has the label 'other'" in planned(rows, FileLayout(oos_label="other"))[1]


@pytest.mark.parametrize(
    ("label", "count"),
    [(label, 40) for label in ["NA", "N/A", "nan", "null", "None", "?", "-", "#N/A", "\\N", "...", "TBD"]]
    + [("postive", 1), ("positvie", 2), ("pos", 1), ("zebra", 1), ("very_bad", 9)]
    + [("positive, very bad", 9), ("very bad|positive", 9), ("['positive', 'very bad']", 9)],
)
def test_a_doubtful_label_is_named_and_the_advice_works(planned, label, count):
    rows = rows_of(**{"positive": 10, "very bad": 10, label: count})
    job, said = planned(rows)
    assert label in job.task.labels and said.startswith(f"The label {label!r} ({count} row")
    mend, keep = re.search(r"--label-names (.*), or keep it with --label-names (.*)", said).groups()
    job, said = planned(rows, FileLayout(label_names=shlex.split(mend)[0]))
    assert (job.task.labels, said) == (["positive", "very bad"], "")
    job, said = planned(rows, FileLayout(label_names=shlex.split(keep)[0]))
    assert label in job.task.labels and not said


def test_lists_in_two_orders_are_doubted_and_ordinary_classes_are_not():
    assert len(list(doubts({"billing, delivery": 9, "delivery, billing": 9, "other": 9}))) == 2
    ordinary = ["Sci/Tech", "Society & Culture", "late, or lost", "C", "C#", "A-", "A", "spam", "not spam"]
    assert not list(doubts(dict.fromkeys(ordinary, 20) | {"ham": 2, "1 star": 90, "2 star": 3}))


@pytest.mark.parametrize(
    "classes", [["yes", "no"], ["True", "False"], ["1", "0"], ["spam", "not spam"], ["safe", "unsafe"]]
)
@pytest.mark.parametrize("kind", [list, np.array, pd.Series])
def test_true_and_false_follow_the_names_and_not_the_order(classes, kind):
    assert encode_labels(kind([True, False]), classes, 2).tolist() == [0, 1]
    assert encode_labels(kind([True, False]), classes[::-1], 2).tolist() == [1, 0]


@pytest.mark.parametrize("classes", [["cat", "dog"], ["yes", "no", "maybe"]])
def test_true_and_false_are_refused_where_the_names_do_not_tell(classes):
    with pytest.raises(InputError, match="does not say which"):
        encode_labels([True, False], classes, 2)
