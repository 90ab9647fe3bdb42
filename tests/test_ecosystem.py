"""Students in the tools of scikit-learn, MAPIE, pandas and transformers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from mapie.classification import SplitConformalClassifier
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from transformers import pipeline

import uqlit
from test_students import fitted
from test_teachers import reviews

TEXTS, LABELS = reviews(60)
NEW, TRUTH = reviews(40, seed=1)


@pytest.fixture
def classifier(encoder):
    return uqlit.Classifier("embeddings", encoder=str(encoder))


def test_cross_validation_cloning_and_pickling(classifier):
    assert is_classifier(classifier)
    assert cross_val_score(classifier, TEXTS, LABELS, cv=2, error_score="raise").min() > 0.6
    classifier.fit(TEXTS, LABELS)
    again = pickle.loads(pickle.dumps(classifier))
    np.testing.assert_array_equal(again.predict_proba(NEW), classifier.predict_proba(NEW))
    assert clone(classifier).get_params() == classifier.get_params()
    with pytest.raises(NotFittedError):
        clone(classifier).predict(NEW)


@pytest.mark.parametrize(("bad", "good"), [(10, 2), (-1, 1), (False, True), ("bad", "Good")])
def test_labels_come_back_as_they_went_in(bad, good, classifier):
    codes = {"negative": bad, "positive": good}
    y = [codes[label] for label in LABELS[:50]] + [None] * 10
    predicted = classifier.fit(pd.DataFrame({"review": TEXTS}), y).predict(np.array(NEW)).tolist()
    assert classifier.classes_.tolist() == sorted([bad, good])
    assert {type(label) for label in predicted} == {type(bad)}
    assert np.mean([found == codes[label] for found, label in zip(predicted, TRUTH)]) > 0.6


def test_mapie(classifier):
    conformal = SplitConformalClassifier(classifier, confidence_level=0.8, prefit=False)
    conformal.fit(np.array(TEXTS), LABELS).conformalize(np.array(NEW), TRUTH)
    _, sets = conformal.predict_set(np.array(NEW))
    assert sets[range(len(NEW)), np.searchsorted(["negative", "positive"], TRUTH), 0].mean() >= 0.8


def test_prompts_need_words_for_labels(model_folder, encoder):
    classifier = uqlit.Classifier(model=str(model_folder), encoder="none", backbone=str(encoder), epochs=1)
    y = [int(label == "positive") for label in LABELS[:12]]
    with pytest.raises(uqlit.InputError, match="label_names"):
        classifier.fit(TEXTS[:12], y)
    classifier.set_params(label_names={0: "negative", 1: "positive"}).fit(TEXTS[:12], y)
    assert classifier.student_.classes == ["negative", "positive"]
    with pytest.warns(UserWarning, match="empty"):
        assert classifier.predict_proba([""]).tolist() == [[0.5, 0.5]]


def test_a_prediction_keeps_the_index_of_a_series(classifier):
    texts = pd.Series([*NEW[:3], None], index=["d", "b", "a", "c"])
    with pytest.warns(UserWarning, match="empty"):
        prediction = classifier.fit(TEXTS, LABELS).student_.predict(texts)
    table = prediction.to_frame()
    assert list(table.index) == list(texts.index)
    for rows in ([2, 0], slice(1, None), (table.status == "ok").to_numpy()):
        pd.testing.assert_frame_equal(prediction[rows].to_frame(), table.iloc[rows])
    assert prediction[table.status == "empty"].texts == [""]
    teacher = uqlit.ArrayTeacher(NEW[:1], [[[0.9, 0.1]]], ["no", "yes"])
    assert list(teacher.predict(texts[:1]).to_frame().index) == ["d"]


def test_a_transformers_pipeline(encoder, sample, tmp_path):
    student = fitted(encoder, sample)
    student.save(tmp_path / "student")
    folder = str(tmp_path / "student" / "encoder")
    results = pipeline("text-classification", folder, trust_remote_code=True)(
        NEW[:5], top_k=None, batch_size=2
    )
    by_class = [{each["label"]: each["score"] for each in row} for row in results]
    np.testing.assert_allclose(
        pd.DataFrame(by_class)[student.classes], student.predict(NEW[:5]).probs, atol=1e-5
    )
    with pytest.raises(ValueError, match="trust_remote_code"):  # and no random head
        pipeline("text-classification", folder, trust_remote_code=False)
