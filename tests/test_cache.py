"""The cache with local models and judges, and training that resumes."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
import torch

import uqlit
from tiny import save_model, tiny_model
from uqlit.students import training
from uqlit.trust.judges import Pair
from uqlit.trust.local_judges import as_judge


class Cut(Exception):
    pass


def counting(net, most=None):
    """A list that grows with every pass of `net`, which breaks off after `most`."""
    passes = []

    def count(*_):
        if len(passes) == most:
            raise Cut
        passes.append(1)

    net.register_forward_pre_hook(count)
    return passes


JOBS = {
    "teacher": lambda model, task, texts: uqlit.PromptEnsemble(model, task).members(texts),
    "trust": lambda model, _, texts: (
        uqlit.Trust(model, lambda a, b: a[:9] == b[:9], max_new_tokens=6).score(texts).trust
    ),
}


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_a_local_run_resumes_and_then_computes_nothing(job, model_folder, task, sample, tmp_path):
    uncached = uqlit.load_model(model_folder)
    whole = counting(uncached.net)
    expected = job(uncached, task, sample.text)

    model = uqlit.load_model(model_folder, cache=tmp_path)
    counting(model.net, most=len(whole) // 2)
    with pytest.raises(Cut):
        job(model, task, sample.text)

    for least, most in [(1, len(whole) * 0.75), (0, 0)]:
        model = uqlit.load_model(model_folder, cache=tmp_path)
        passes = counting(model.net)
        np.testing.assert_allclose(job(model, task, sample.text), expected, atol=1e-5)
        assert least <= len(passes) <= most


def test_other_weights_or_precision_are_not_served_old_results(task, tmp_path):
    def probs(**options):
        model = uqlit.load_model(tmp_path / "model", cache=tmp_path / "cache", **options)
        return tuple(uqlit.PromptEnsemble(model, task).predict(["Fine."]).probs[0])

    save_model(tiny_model(), tmp_path / "model")
    first = probs()
    coarse = probs(dtype="bfloat16")
    save_model(tiny_model(seed=1), tmp_path / "model")
    assert len({first, coarse, probs()}) == 3


def test_a_local_judge_is_cached(encoder, model_folder, tmp_path):
    pairs = [Pair("Why?", "It broke.", "It works."), Pair("Why?", "No.", "Yes.")]
    results = []
    for expected in (1, 0):
        judge = uqlit.Trust(uqlit.load_model(model_folder, cache=tmp_path), f"embedding:{encoder}").judge
        passes = counting(judge.encoder.net)
        results.append(judge.similarity(pairs).tolist())
        assert len(passes) == expected
    assert results[0] == results[1] == as_judge(f"embedding:{encoder}").similarity(pairs).tolist()


def cut_short(monkeypatch, most):
    steps = []
    step = training.step

    def counted(*arguments):
        if len(steps) == most:
            raise Cut
        steps.append(1)
        return step(*arguments)

    monkeypatch.setattr(training, "step", counted)
    return steps


@pytest.mark.parametrize("kind", ["classifier", "trust"])
def test_training_resumes_from_its_last_epoch(kind, model_folder, encoder, task, sample, tmp_path):
    model = uqlit.load_model(model_folder, cache=tmp_path / "teacher")
    teacher = uqlit.PromptEnsemble(model, task).fit(sample.text)
    scores = uqlit.Trust(model, lambda a, b: len(a) % 2, max_new_tokens=4).score(sample.text)

    def train(cache, most=None):
        with pytest.MonkeyPatch.context() as patch:
            steps = cut_short(patch, most)
            if kind == "trust":
                student = uqlit.distill_trust(scores, encoder, epochs=3, cache=cache)
                return student.history_, student.score("Why?", "So").trust.tolist(), len(steps)
            student = uqlit.distill(
                teacher, sample.text, backbone=uqlit.load_model(model_folder, cache=cache), epochs=3
            )
            return student.history_, student.predict(["Fine."]).probs.tolist(), len(steps)

    *expected, steps = train(tmp_path / "whole")
    state = torch.get_rng_state()
    with pytest.raises(Cut):
        train(tmp_path / "cut", most=4)  # an epoch has three steps
    assert train(tmp_path / "cut") == (*expected, steps - 3)
    assert torch.equal(state, torch.get_rng_state())
    if kind == "classifier":
        assert train(tmp_path / "cut") == (*expected, 0)
        next((tmp_path / "cut" / "training").iterdir()).write_text("junk")
        with pytest.raises(uqlit.InputError, match="checkpoint .* is damaged"):
            train(tmp_path / "cut")


def test_a_damaged_or_newer_cache_is_refused_and_left_alone(model_folder, tmp_path):
    path = tmp_path / "calls.sqlite"
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 2")
    for content, words in [
        (path.read_bytes(), "Upgrade uqlit"),
        (b"not a database" * 99, "Cannot use the cache"),
    ]:
        path.write_bytes(content)
        with pytest.raises(uqlit.InputError, match=words):
            uqlit.load_model(model_folder, cache=tmp_path)
        assert path.read_bytes() == content


def test_the_command_caches_by_default_and_says_where(run, model_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("UQLIT_CACHE", str(tmp_path / "kept"))
    flags = "--prompt Why? --judge exact --max-new-tokens 4".split()
    command = ["trust", "--model", model_folder, *flags]
    _, expected, err = run(*command, "--no-cache")
    assert "Cache" not in err
    assert "0 requests" in run(*command, "--dry-run")[1]
    assert not (tmp_path / "kept").exists()
    for _ in range(2):
        assert run(*command) == (0, expected, f"Cache: {tmp_path / 'kept'}\n")
