"""The formulas against values computed independently, exactly or to 60 digits."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import torch

from uqlit import Prediction, baselines, bayespe, dirichlet, entropy, metrics, ood
from uqlit.trust import estimators

REFERENCE = json.loads(Path(__file__).with_name("reference_values.json").read_text())


def ensemble_entropy(probs, weights):
    return {**entropy.decompose(probs, weights)._asdict(), "mean": dirichlet.teacher_means(probs, weights)[0]}


def dirichlet_entropy(alpha):
    return dirichlet.decompose(alpha)._asdict()


def dirichlet_nll(alpha, teacher_probs, weights, smoothing):
    leaf = torch.tensor(alpha, dtype=torch.float64, requires_grad=True)
    dirichlet.nll(leaf, teacher_probs, weights, smoothing).backward()
    return {
        "loss": dirichlet.nll(alpha, teacher_probs, weights, smoothing=smoothing),
        "per_example": [dirichlet.nll([a], [p], weights, smoothing) for a, p in zip(alpha, teacher_probs)],
        "grad_alpha": leaf.grad,
    }


def soft_cross_entropy(logits, teacher_probs, weights):
    loss = dirichlet.soft_cross_entropy(logits, teacher_probs, weights)
    return {
        "loss": loss,
        "per_example": [
            dirichlet.soft_cross_entropy([z], [p], weights) for z, p in zip(logits, teacher_probs)
        ],
        "kl": loss - entropy.decompose(teacher_probs, weights).total.mean(),
    }


def bayespe_weights(probs, labels, repeat):
    probs = probs * repeat
    labels = labels * repeat
    return {
        "log_likelihood": bayespe.log_likelihoods(probs, labels),
        "weights_entropy_per_example": bayespe.prompt_weights(probs, labels),
        "weights_entropy_once": bayespe.prompt_weights(probs, labels, temperature=1),
        "best_index": bayespe.prompt_weights(probs, labels).argmax(),
    }


def ece(probs, labels, n_bins):
    return {"ece": metrics.ece(probs, labels, n_bins)}


def brier(probs, labels):
    return {"sum_over_classes": metrics.brier(probs, labels)}


def nll(probs, labels, floor):
    return {"nll": metrics.nll(probs, labels, floor)}


def topk_entropy(top_logprobs, vocab_size):
    return {"estimated_entropy": baselines.topk_entropy(top_logprobs, vocab_size)}


def mean_pairwise_kl(probs):
    return {"mean_kl": baselines.mean_pairwise_kl(probs)}


def discrete_semantic_entropy(cluster_ids):
    return {"entropy": baselines.semantic_entropy(cluster_ids)}


def auroc(scores_in, scores_out):
    return {"auroc": separation(scores_in, scores_out).auroc}


def wasserstein_1(a, b):
    return {"w1": separation(a, b).wasserstein}


def separation(*sides):
    predictions = [Prediction([], None, side, side, side, None) for side in sides]
    return ood.separation(*predictions).loc["epistemic"]


def expected_trust(probs, temperature, similarity, n_samples):
    """Over every possible set of draws, the mean of our variance estimate must be the variance."""
    p = np.array(probs) ** (1 / temperature)
    p = p / p.sum()
    judge = np.eye(len(p)) if similarity is None else np.array(similarity, float)
    draws = np.array(list(itertools.product(range(len(p)), repeat=n_samples)))
    chance = p[draws].prod(-1)
    values = {}
    for name in estimators.ESTIMATORS:
        pairs = estimators.sample_pairs(n_samples, name)
        judged = np.stack([judge[draws[:, i], draws[:, j]] for i, j in pairs], -1)
        values["expected_trust"] = chance @ judged.mean(-1)
        assert values["expected_trust"] == pytest.approx(p @ judge @ p)
        values[f"variance_{name.replace('-', '_')}"] = chance @ estimators.variance(judged, pairs)
    if similarity is None:
        values["lower_bound"], values["expected_trust"], values["upper_bound"] = estimators.collision_bounds(
            p
        )
    return values


CASES = [
    pytest.param(name, case, id=case["id"]) for name, group in REFERENCE.items() for case in group["cases"]
]


@pytest.mark.parametrize(("name", "case"), CASES)
def test_reference_value(name, case):
    for key, value in globals()[name](**case["inputs"]).items():
        np.testing.assert_allclose(value, case["expected"][key], case["rtol"], case["atol"], err_msg=key)


@pytest.mark.parametrize(
    "convert", [list, np.array, lambda x: torch.tensor(x, dtype=torch.bfloat16, requires_grad=True)]
)
def test_maths_takes_lists_arrays_and_tensors(convert):
    probs = [[0.75, 0.25], [0.5, 0.5]]
    assert metrics.nll(convert(probs), convert([0, 1])) == metrics.nll(probs, [0, 1])
    assert entropy.decompose(convert(probs), convert([1, 3])) == entropy.decompose(probs, [0.25, 0.75])
    assert dirichlet.decompose(convert([2, 3])) == dirichlet.decompose([2, 3])
    assert bayespe.prompt_weights(convert([probs]), convert([0])).tolist() == pytest.approx([0.6, 0.4])
