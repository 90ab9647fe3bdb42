"""The guarantees of thresholds and sets: by simulation, against MAPIE, and with copies and rounding."""

from dataclasses import asdict

import numpy as np
import pytest
from mapie.risk_control.fwer_control import control_fwer
from scipy.special import expit, logit
from scipy.stats import binom

import uqlit
from uqlit.evaluation.thresholds import learn_then_test, sequences, steps

pytestmark = pytest.mark.filterwarnings("ignore:On .* held-out rows, no threshold")
RNG = np.random.default_rng(0)
CALIBRATED = expit(abs(RNG.normal(3.02, 2.457, 5000)))  # right on 89%; 80% can be accepted at 5% errors
UNIFORM = RNG.random(5000)


def prediction_of(confidence, texts=None, **fields):
    """Always "yes"."""
    unused = np.zeros(len(confidence))
    probs = np.column_stack([1 - confidence, confidence])
    return uqlit.Prediction(
        ["no", "yes"], probs, unused, unused, unused, ["ok"] * len(probs), texts, **fields
    )


def simulate(scores, chance_right, rows, max_error=0.05, confidence=0.95, trials=300):
    """The share of draws that break the promise, and the mean share of rows accepted."""
    rng = np.random.default_rng(1)
    broken, accepted = [], []
    for _ in range(trials):
        drawn = rng.integers(len(scores), size=rows)
        right = rng.random(rows) < chance_right[drawn]
        accepts = learn_then_test(scores[drawn], right, max_error, confidence).accepts(scores)
        broken.append((1 - chance_right[accepts]).sum() > max_error * accepts.sum())
        accepted.append(accepts.mean())
    return np.mean(broken), np.mean(accepted)


@pytest.mark.parametrize(("rows", "least"), [(200, 0.33), (400, 0.55)])
@pytest.mark.parametrize("sharpness", [1, 4], ids=["calibrated", "overconfident"])
def test_few_labels_accept_many_rows(rows, least, sharpness):
    broken, accepted = simulate(expit(sharpness * logit(CALIBRATED)), CALIBRATED, rows)
    assert broken <= 0.05 and accepted >= least


@pytest.mark.parametrize(
    ("scores", "error"),
    [
        (UNIFORM, np.full(5000, 0.1001)),
        (np.floor(3 * UNIFORM), np.full(5000, 0.1001)),
        (UNIFORM.round(1), 0.32 * (1 - UNIFORM)),
        (UNIFORM, 0.1 + 0.1 * np.sin(20 * UNIFORM)),
        (UNIFORM, 0.1001 + 0.1 * (UNIFORM - 0.5)),
    ],
    ids=["just over the limit", "three ties", "eleven ties", "errors in waves", "errors at the top"],
)
def test_the_promise_holds_in_hard_cases(scores, error):
    broken, accepted = simulate(scores, 1 - error, 300, max_error=0.1, confidence=0.8)
    assert broken <= 0.2 and accepted > 0.01


def test_the_sequences_match_mapie():
    sizes = set()
    for seed in range(30):
        rng = np.random.default_rng(seed)
        scores = np.sort(rng.random(400))[::-1]
        right = rng.random(400) > 0.02 * seed * (1 - scores) ** 2
        passed = [0]
        for start, risk in sequences(400, 0.05, 0.05):
            tested = steps(np.arange(401), start, 0.05, risk)
            # MAPIE's own p-values can round an error count up by one, so it is given exact ones.
            p_values = binom.cdf(np.cumsum(~right)[tested - 1], tested, 0.05)
            passed += list(tested[control_fwer(p_values, risk, "fixed_sequence")])
        ours = uqlit.choose_threshold(scores, right)
        assert ours.accepted in passed and ours.accepted - ours.errors == right[: max(passed)].sum()
        sizes.add(ours.accepted)
    assert len(sizes) >= 4


@pytest.mark.parametrize(("top", "count"), [(1.0, 500), (0.95, 500), (1.0, 150), (7.0, 500)])
def test_right_rows_that_share_the_top_score_are_accepted(top, count):
    scores = np.append(np.full(count, top), np.linspace(0.1, 0.6, 1000 - count))
    threshold = uqlit.choose_threshold(scores, scores == top)
    assert (threshold.accepted, threshold.errors) == (count, 0)
    assert threshold.accepts([top - 0.01]).all()


@pytest.mark.parametrize("known_texts", [True, False])
@pytest.mark.parametrize("its_score", [0.85, 0.93, 0.97])
def test_rounding_moves_no_frequent_text_across_the_threshold(its_score, known_texts):
    rng = np.random.default_rng(0)
    texts = [f"text {n}" for n in range(600)] + ["Hello", "hello!"] * 200
    for _ in range(10):
        others = rng.choice(CALIBRATED, 600)
        copies = expit(logit(its_score) + rng.normal(0, 0.03 if known_texts else 1e-6, 400))
        right = rng.random(1000) < np.append(others, [0.5] * 400)
        scores = np.append(others, copies)
        if known_texts:
            threshold = uqlit.choose_threshold(prediction_of(scores, texts), right.astype(int))
        else:
            threshold = uqlit.choose_threshold(scores, right)
        assert not threshold.accepts(expit(logit(its_score) + 0.25))
        assert threshold.accepted > 150 or its_score > 0.95


def test_rounding_may_change_a_frequent_texts_class_or_familiarity():
    texts = [f"text {n}" for n in range(300)] + ["hello"] * 200
    frequent = np.arange(500) >= 300
    level = prediction_of(np.where(frequent, 0.501, 0.9), texts)
    assert uqlit.choose_threshold(level, ["yes"] * 500).accepted == 300

    novelty = np.where(frequent, 1.01, 0)
    at_limit = prediction_of(np.where(frequent, 0.7, 0.9), texts, unfamiliar=frequent, novelty=novelty)
    assert not uqlit.choose_threshold(at_limit, (~frequent).astype(int)).accepts(0.7)


def test_rounding_drops_no_frequent_text_from_its_set():
    confidence = np.append(np.linspace(0.8, 1, 60), [0.6] * 40)
    rule = uqlit.choose_sets(prediction_of(confidence), ["yes"] * 100, coverage=0.9)
    assert rule.sets([[0.45, 0.55]], ["no", "yes"]) == [["yes"]]


def test_copies_are_no_more_evidence_than_their_text():
    copied = prediction_of(np.linspace(0.6, 0.99, 8).repeat(30), [f"text {n // 30}" for n in range(240)])
    with pytest.warns(UserWarning, match="only 8 texts"):
        assert uqlit.choose_threshold(copied, ["yes"] * 240, 0.1).value is None
    with pytest.warns(UserWarning, match="only 8 texts"):
        assert uqlit.choose_sets(copied, ["yes"] * 240, 0.9).least == 0


def test_unfamiliar_rows_neither_spoil_nor_prop_up_a_threshold():
    unfamiliar = np.arange(400) < 300
    prediction = prediction_of(np.full(400, 0.9), unfamiliar=unfamiliar)
    threshold = uqlit.choose_threshold(prediction, (~unfamiliar).astype(int))
    assert (threshold.rows, threshold.accepted, threshold.errors) == (400, 100, 0)
    assert "every row that is not unfamiliar" in str(threshold)
    assert uqlit.choose_threshold(prediction, ["yes"] * 392 + ["no"] * 8).value is None

    all_unfamiliar = prediction_of(np.full(400, 0.9), unfamiliar=np.ones(400, bool))
    assert uqlit.choose_threshold(all_unfamiliar, ["yes"] * 400).value is None


def test_rows_out_of_scope_are_errors_for_a_threshold_and_nothing_to_sets():
    prediction = prediction_of(np.append(np.linspace(0.9, 1, 100), [0.6] * 50))
    labels = ["yes"] * 100 + [" OOS"] * 50
    threshold = uqlit.choose_threshold(prediction, labels, out_of_scope="oos")
    assert threshold.rows == 150 and not threshold.accepts(0.6) and threshold.accepts(0.95)
    rule = uqlit.choose_sets(prediction, labels, out_of_scope="oos")
    assert rule.rows == 100 and rule.least > 0.9

    with pytest.raises(uqlit.InputError, match="is one of the classes"):
        uqlit.choose_sets(prediction, labels, out_of_scope="No")
    with pytest.raises(uqlit.InputError, match="the verdict False"):
        uqlit.choose_threshold(np.ones(60), [True] * 60, out_of_scope="oos")


def test_the_stored_fields_of_a_threshold_stay():
    threshold = uqlit.choose_threshold(np.ones(60), [True] * 60)
    assert list(asdict(threshold)) == ["value", "max_error", "confidence", "rows", "accepted", "errors"]
