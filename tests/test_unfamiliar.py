"""The column `unfamiliar`, and what a student accepts."""

import copy
import json
import pickle
import warnings

import numpy as np
import pytest
import torch

import uqlit
from test_teachers import knowing, reviews
from tiny import tiny_model
from uqlit.core.rules import LOWEST
from uqlit.students.neighbours import Neighbours

pytestmark = pytest.mark.filterwarnings("ignore:.* are unfamiliar")
ACCEPT_ALL = uqlit.Threshold(LOWEST, 0.1, 0.95, rows=50, accepted=50, errors=0)
NEW, _ = reviews(80, seed=1)


@pytest.fixture(scope="module", params=["lora", "encoder"])
def trained(request, encoder):
    texts, labels = reviews(60)
    backbone = encoder if request.param == "encoder" else tiny_model()
    with_copies = texts + texts[:1] * 40
    student = uqlit.distill(knowing(texts, labels), with_copies, backbone=backbone, epochs=1)
    return student, texts, None if request.param == "encoder" else backbone


@pytest.fixture
def student(trained):
    return copy.copy(trained[0])


def test_few_familiar_texts_are_flagged_and_most_others(student, trained, sample):
    assert not student.predict(trained[1]).unfamiliar.any()
    assert student.predict(NEW).unfamiliar.mean() < 0.15
    with pytest.warns(UserWarning, match="of 24 texts .* are unfamiliar"):
        assert student.predict(sample.text).unfamiliar.mean() > 0.9


def test_an_unfamiliar_row_is_not_accepted_and_the_column_comes_last(student, sample):
    student.threshold = ACCEPT_ALL
    student.set_rule = uqlit.SetRule(0.1, 0.9, 50)
    with pytest.warns(UserWarning, match="empty"):
        table = student.predict([NEW[0], sample.text[0], ""]).to_frame()
    assert list(table)[-3:] == ["accept", "label_set", "unfamiliar"]
    assert table.unfamiliar.tolist() == [False, True, False]
    assert table.accept.tolist() == [True, False, False]


def test_a_threshold_counts_what_the_student_then_accepts(student, sample):
    texts = [*NEW, *sample.text]
    labels = [*student.predict(NEW).predicted, *["other"] * len(sample)]
    student.threshold = uqlit.choose_threshold(student.predict(texts), labels, 0.2, out_of_scope="other")
    prediction = student.predict(texts)
    wrong = np.array(prediction.predicted) != labels
    assert student.threshold.accepted == prediction.accept.sum() > 60
    assert student.threshold.errors == (prediction.accept & wrong).sum()


def test_a_threshold_of_another_score_is_warned_of(student):
    prediction = student.predict(NEW)
    with pytest.warns(UserWarning, match="score `confidence`.*column `unfamiliar`"):
        student.threshold = uqlit.choose_threshold(-prediction.epistemic, [True] * len(NEW))
    with warnings.catch_warnings(action="error"):
        student.threshold = uqlit.choose_threshold(prediction, prediction.predicted, 0.5)


def test_a_saved_student_flags_the_same(student, trained, sample, tmp_path):
    texts = [*NEW[:5], *sample.text[:5]]
    student.save(tmp_path)
    assert json.loads((tmp_path / "uqlit.json").read_text())["format"] == 2
    before = student.predict(texts)
    after = uqlit.load(tmp_path, backbone=trained[2]).merge().predict(texts)
    np.testing.assert_allclose(after.novelty, before.novelty, atol=0.01)
    np.testing.assert_allclose(after.epistemic, before.epistemic, atol=1e-3)


def test_a_student_without_neighbours_accepts_by_its_threshold_alone(student, sample):
    student.threshold = ACCEPT_ALL
    del student.neighbours  # as in a pickle of the first release
    prediction = student.predict(sample.text[:3])
    assert prediction.accept.all() and "unfamiliar" not in prediction.to_frame()


def test_a_threshold_remembers_its_score_in_a_pickle():
    threshold = uqlit.choose_threshold(np.ones(60), [True] * 60)
    assert pickle.loads(pickle.dumps(threshold)).score == "plain numbers"


def test_under_ten_distinct_texts_tell_nothing():
    states = torch.randn(9, 20).repeat(30, 1)
    assert Neighbours.of(states, torch.ones(270, 1)) is None
    assert Neighbours.of(torch.ones(50, 20), torch.ones(50, 1)) is None


def test_many_texts_are_thinned_and_a_rare_class_is_kept():
    generator = torch.Generator().manual_seed(0)
    states = torch.randn(1300, 2100, generator=generator)
    probs = torch.eye(2)[(torch.arange(1300) >= 1280).long()]
    neighbours = Neighbours.of(states, probs)
    assert neighbours.known.shape == (1000, 2100) and neighbours.known.dtype == torch.float16
    assert (neighbours(states[1280:]) < -10).all()
