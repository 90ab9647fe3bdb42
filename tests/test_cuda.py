"""These need a GPU, and no download."""

import numpy as np
import pytest
import torch

import uqlit
from tiny import save_model, tiny_model
from uqlit.bench.random_models import random_models

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(params=["llama", "mistral", "gpt2", "t5"])
def kind(request):
    return request.param


def test_float32_matches_the_cpu(kind, task, sample, tmp_path):
    folder = save_model(tiny_model(kind), tmp_path)
    cpu, gpu = (
        uqlit.PromptEnsemble(uqlit.load_model(folder, "float32", device=d), task) for d in ("cpu", "cuda")
    )
    np.testing.assert_allclose(gpu.members(sample.text), cpu.members(sample.text), atol=1e-3)


def test_rollouts_match_the_cpu(kind, tmp_path):
    folder = save_model(tiny_model(kind), tmp_path)
    cpu, gpu, half = (
        uqlit.Trust(uqlit.load_model(folder, dtype, device=device), "exact", max_new_tokens=6).score(
            "Why?", "It is"
        )[0]
        for dtype, device in [("float32", "cpu"), ("float32", "cuda"), ("auto", "auto")]
    )
    assert gpu.tokens[0].rollouts == cpu.tokens[0].rollouts
    assert half.status == "ok"


@pytest.mark.parametrize("make", ["LaplaceLoRA", "LoRAEnsemble"])
def test_a_weight_teacher_teaches_an_encoder(kind, make, encoder, task, sample, tmp_path):
    teacher = getattr(uqlit, make)(save_model(tiny_model(kind), tmp_path), task, members=2, epochs=1)
    student = uqlit.distill(
        teacher.fit(sample.text, sample.label), sample.text, sample.label, backbone=encoder, epochs=1
    )
    assert student.body.net.device.type == "cuda"
    assert np.isfinite(student.predict(sample.text).epistemic).all()


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_a_student_trains_in_bfloat16_and_loads_anywhere(kind, recipe, task, sample, tmp_path):
    model = uqlit.load_model(save_model(tiny_model(kind), tmp_path / "model"))
    assert (model.net.device.type, model.net.dtype) == ("cuda", torch.bfloat16)
    teacher = uqlit.PromptEnsemble(model, task, recipe=recipe).fit(sample.text, sample.label)
    student = uqlit.distill(teacher, sample.text, sample.label, epochs=2)
    student.save(tmp_path / "student")
    expected = student.predict(sample.text).probs
    assert np.isfinite(expected).all()
    for device, tolerance in [("cuda", 1e-4), ("cpu", 0.15)]:
        again = uqlit.load(tmp_path / "student", device=device)
        np.testing.assert_allclose(again.predict(sample.text).probs, expected, atol=tolerance)


def test_a_model_spread_over_the_gpus_trains(kind, task, sample, tmp_path):
    folder = save_model(tiny_model(kind), tmp_path)
    spread, cpu = (
        uqlit.PromptEnsemble(uqlit.load_model(folder, "float32", device=d), task) for d in ("balanced", "cpu")
    )
    np.testing.assert_allclose(spread.members(sample.text), cpu.members(sample.text), atol=1e-3)
    assert np.isfinite(uqlit.distill(spread, sample.text, epochs=1).predict(sample.text).probs).all()


def test_a_7b_model_trains_in_20_gb(task, sample):
    total = torch.cuda.get_device_properties(0).total_memory
    if total < 21e9:
        pytest.skip("needs a card of 24 GB")
    texts = [" ".join(np.roll(sample.text, n)[:20]) for n in range(12)]
    model, _ = random_models(texts, torch.device("cuda"), torch.bfloat16)
    torch.cuda.set_per_process_memory_fraction(20e9 / total)
    try:
        student = uqlit.distill(uqlit.PromptEnsemble(model, task, recipe="paper"), texts, epochs=1)
        assert np.isfinite(student.predict(texts).probs).all()
        assert student.body.checkpointing
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
