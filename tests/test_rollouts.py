"""Rollouts, by every route, against sampling with plain forward passes."""

import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from tiny import tiny_model
from uqlit.models.answers import Sampling, as_chat
from uqlit.models.local import rollouts
from uqlit.models.local.rollouts import Rollout, roll_out
from uqlit.models.local.tree import TREE_ARCHITECTURES

STOPS = list(range(2, 30))  # so that some rollouts end early
ANSWER = tuple(range(100, 125))


@torch.no_grad()
def next_probs(net, prompt, said, temperature=1.0):
    if net.config.is_encoder_decoder:
        logits = net(torch.tensor([prompt]), decoder_input_ids=torch.tensor([(0, *said)])).logits
    else:
        logits = net(torch.tensor([(*prompt, *said)])).logits
    return (logits[0, -1].double() / temperature).softmax(-1).numpy()


def plain_sampling(net, rollout, temperature):
    """The tokens that the uniform numbers of `rollout` draw, with one whole pass for each."""
    tokens = []
    for u in rollout.uniforms:
        cumulative = next_probs(net, rollout.prompt, (*rollout.prefix, *tokens), temperature).cumsum()
        token = int(np.searchsorted(cumulative, 1 - u))
        if token in STOPS:
            break
        tokens.append(token)
    return tokens


def assert_matches_plain(net, temperature=0.7, length=8, **options):
    rng = np.random.default_rng(0)
    starts = [
        (prompt, ANSWER[:t]) for prompt in [(40, 41, 42), (40, 50)] for t in (0, 1, 20) for _ in range(2)
    ]
    sampled = [Rollout(*start, rng.random(length)) for start in starts]
    with torch.no_grad():
        roll_out(net, sampled, temperature, STOPS, **options)
    assert [r.tokens for r in sampled] == [plain_sampling(net, r, temperature) for r in sampled]


@pytest.mark.parametrize("kind", sorted(TREE_ARCHITECTURES))
def test_tree_matches_plain_sampling(kind, monkeypatch):
    monkeypatch.delattr(rollouts, "roll_in_batch")
    assert_matches_plain(tiny_model(kind).net)


@pytest.mark.parametrize(("kind", "config"), [("t5", {}), ("bloom", {}), ("mistral", {"sliding_window": 6})])
def test_other_models_match_too_whatever_their_sampling_defaults(kind, config, monkeypatch):
    monkeypatch.delattr(rollouts, "grow")
    net = tiny_model(kind, **config).net
    net.generation_config.update(do_sample=True, top_k=2, repetition_penalty=5.0, no_repeat_ngram_size=1)
    assert_matches_plain(net)


def test_a_small_room_bounds_the_cache_and_changes_nothing(monkeypatch):
    sizes = []
    extend = rollouts.Frontier.extend

    def extend_and_record(frontier, steps):
        extend(frontier, steps)
        sizes.append(frontier.sees.shape[1])

    monkeypatch.setattr(rollouts.Frontier, "extend", extend_and_record)
    net = tiny_model().net
    assert_matches_plain(net, length=60, room=10_000)
    unbounded = max(sizes)
    sizes.clear()
    assert_matches_plain(net, length=60, room=96)
    assert max(sizes) < 0.75 * unbounded


def test_rollouts_that_follow_the_answer_or_each_other_cost_nothing():
    net = tiny_model().net.requires_grad_(False)
    first = Rollout((40, 41), (), np.zeros(12))
    roll_out(net, [first], temperature=0, stops=[2])
    passes = []
    net.register_forward_hook(lambda _, __, output: passes.append(output.logits.shape[1]))
    again = [
        Rollout((40, 41), tuple(first.tokens[:t]), np.zeros(12 - t)) for t in (0, 3, 8) for _ in range(4)
    ]
    roll_out(net, again, temperature=0, stops=[2])
    assert {(*r.prefix, *r.tokens) for r in again} == {tuple(first.tokens)}
    assert passes[1:] == [1, 1, 1]


@pytest.mark.parametrize("temperature", [0.5, 1.0, 2.0])
def test_first_tokens_follow_the_exact_distribution(temperature):
    net = tiny_model().net.requires_grad_(False)
    rng = np.random.default_rng(0)
    sampled = [Rollout((40, 41), (7,), rng.random(1)) for _ in range(4000)]
    roll_out(net, sampled, temperature, stops=[-5], room=100_000)
    exact = next_probs(net, (40, 41), (7,), temperature)
    counts = np.bincount([r.tokens[0] for r in sampled], minlength=len(exact))
    by_rank = np.argsort(-exact)
    edges = [0, 1, 3, 10, 50, 200]
    observed = np.add.reduceat(counts[by_rank], edges)
    expected = len(sampled) * np.add.reduceat(exact[by_rank], edges)
    assert chisquare(observed, expected).pvalue > 0.001


@pytest.mark.parametrize("kind", ["llama", "t5", "bloom"])
def test_next_token_logprobs(kind):
    model = tiny_model(kind)
    chats = [as_chat("Why?"), as_chat("Why not?")]
    greedy = Sampling(max_new_tokens=8, temperature=0)
    answers = model.answers(chats, ["It 🙂 works", "No"], greedy, seeds=[0, 0])
    for answer, logprobs in zip(answers, model.next_token_logprobs(answers), strict=True):
        prompt = model.chat.encode(model.chat.render(answer.chat))
        expected = [next_probs(model.net, prompt, answer.ids[: cut.token]) for cut in answer.cuts]
        np.testing.assert_allclose(np.exp(logprobs), expected, atol=1e-5)
