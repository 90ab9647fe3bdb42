"""What earlier releases stored still opens, and says the same.

Never change a set in tests/stored: add one.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyarrow.parquet import read_schema

import uqlit
from check_examples import RESPONSES, TESTS, copy_base, fill_students, said_by_students
from examples import STUDENTS, TEXTS, OneNumber, cached_calls, fill, said_by, write_for_users
from student_examples import CLASSIFIERS, said_by_classifier
from uqlit.commands.seen import were_seen

RELEASES = sorted((Path(__file__).parent / "stored").iterdir())
SINCE_0_2 = RELEASES[1:]


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def folder(request, tmp_path):
    copy = shutil.copytree(request.param, tmp_path / "stored")
    fill(copy)
    return copy


# Since 0.2 a student knows the checksum of its base, whose weights `fill` has replaced.
@pytest.mark.filterwarnings("ignore:The weights in .* are not those")
@pytest.mark.parametrize("name", STUDENTS)
def test_a_student(name, folder):
    expected = json.loads((folder / "expected.json").read_text())[name]
    np.testing.assert_allclose(said_by(folder, name), expected, atol=1e-4, equal_nan=False)
    if name != "trust":
        student = uqlit.load(folder / name, backbone=folder / "base")
        assert student.threshold.max_error == 0.9
        assert student.set_rule.coverage == 0.5
        assert len(student.history_) == 1
        prediction = student.predict(TEXTS)
        columns = prediction.to_frame().columns.drop("unfamiliar", errors="ignore")  # since 0.2
        assert list(columns[-2:]) == ["accept", "label_set"]
        assert (prediction.accept == student.threshold.accepts(prediction.confidence)).all()


@pytest.mark.parametrize("version", sorted(path.name for path in (TESTS / "stored_students").iterdir()))
def test_classifiers_of_later_formats(version, tmp_path):
    folder = shutil.copytree(TESTS / "stored_students" / version, tmp_path / "stored")
    copy_base(folder)
    fill(folder)
    expected = json.loads((folder / "expected.json").read_text())
    for name in CLASSIFIERS:
        np.testing.assert_allclose(said_by_classifier(folder, name), expected[name], atol=1e-4)


@pytest.mark.parametrize("folder", SINCE_0_2, indirect=True, ids=lambda path: path.name)
def test_an_export_and_the_hashes_of_training_texts(folder):
    expected = json.loads((folder / "expected.json").read_text())["exported"]
    np.testing.assert_allclose(said_by(folder, "exported"), expected, atol=1e-4, equal_nan=False)
    assert uqlit.load(folder / "exported").threshold.max_error == 0.9

    texts = uqlit.load_sample().text
    assert sum(were_seen(list(texts[:30]), folder / "written")) == 24  # the rest were the test
    assert not any(were_seen(list(texts[30:]), folder / "written"))


def test_a_task(folder):
    assert uqlit.Task.load(folder / "task.toml") == uqlit.Task(
        ["negative", "positive"], ["{text}\nGood?", "{text}\nBad?"]
    )


def test_a_cache_and_the_scores_that_came_from_it(folder):
    cache, scores = cached_calls(folder)
    assert cache.found > 4 and cache.added == 0
    for name in ("scores.jsonl", "scores.parquet"):
        stored = uqlit.TrustScores.load(folder / name)
        assert stored.to_frame().equals(scores.to_frame()) and list(stored.to_frame().prompt) == TEXTS
        assert stored[0].tokens[0].rollouts == scores[0].tokens[0].rollouts
        assert stored.settings["samples"] == 2


def test_what_is_written_for_users_keeps_its_fields(folder):
    write_for_users(folder, folder / "today")
    then, now = (
        pd.json_normalize(json.loads((folder / at / "metrics.json").read_text()))
        for at in ("written", "today")
    )
    assert "student.nll" in then and set(then) <= set(now)
    then, now = (read_schema(folder / at / "teacher.parquet") for at in ("written", "today"))
    assert set(then) <= set(now) and json.loads(then.metadata[b"uqlit"]) == json.loads(now.metadata[b"uqlit"])


def test_a_checkpoint(folder):
    class Counted(OneNumber):
        def score(self):
            epochs.append(self.x.item())
            return super().score()

    epochs = []
    np.testing.assert_allclose(Counted().learn(folder / "checkpoint"), OneNumber().learn(None), rtol=1e-5)
    assert len(epochs) == 1


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-30], "line 2 is not JSON"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "Upgrade uqlit"),
        (lambda text: text.replace('"start"', '"begin"'), "Row 1 .* is damaged"),
    ],
)
def test_damaged_scores_are_named(damage, message, folder):
    path = folder / "scores.jsonl"
    path.write_text(damage(path.read_text()))
    with pytest.raises(uqlit.InputError, match=message):
        uqlit.TrustScores.load(path)


@pytest.mark.parametrize("version", sorted(path.name for path in (TESTS / "stored_checks").iterdir()))
def test_checked_answers_and_their_students(version, tmp_path):
    folder = shutil.copytree(TESTS / "stored_checks" / version, tmp_path / "stored")
    base = copy_base(folder)
    fill_students(folder)
    expected = json.loads((folder / "expected.json").read_text())
    for name, confidences in said_by_students(folder).items():
        np.testing.assert_allclose(confidences, expected[name], rtol=1e-3)
    assert uqlit.load(folder / "scores").threshold.max_error == 0.5

    today = uqlit.Check(base, "exact", samples=2, max_new_tokens=2).score(TEXTS, RESPONSES)
    for name in ("checked.jsonl", "checked.parquet"):
        stored = uqlit.CheckScores.load(folder / name)
        pd.testing.assert_frame_equal(stored.to_frame(), today.to_frame(), atol=1e-4)
        assert stored[0].samples == today[0].samples
