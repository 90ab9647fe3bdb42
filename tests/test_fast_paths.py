"""What makes a run faster leaves its results as they were."""

import os
import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import uqlit
from test_students import fitted
from tiny import tiny_model
from uqlit.models.local import loading
from uqlit.models.local.tree import TREE_ARCHITECTURES
from uqlit.students.frozen import FrozenHalf
from uqlit.students.lora import LoraBody


@pytest.fixture
def bfloat16_cpu(monkeypatch):
    monkeypatch.delenv("UQLIT_DTYPE")
    monkeypatch.setattr(loading, "has_bfloat16", lambda: True)


def test_auto_follows_the_hardware(bfloat16_cpu, monkeypatch):
    cpu = torch.device("cpu")
    assert loading.pick_dtype("auto", cpu) == torch.bfloat16
    assert loading.pick_dtype("float32", cpu) == torch.float32
    monkeypatch.setattr(loading, "has_bfloat16", lambda: False)
    assert loading.pick_dtype("auto", cpu) == torch.float32


@pytest.mark.parametrize("dtype", ["auto", "float32"])
def test_a_judge_follows_its_model(dtype, bfloat16_cpu, model_folder, encoder):
    model = uqlit.load_model(model_folder, dtype, device="cpu")
    judge = uqlit.Trust(model, f"embedding:{encoder}").judge
    assert judge.encoder.net.dtype == model.net.dtype
    assert ("bfloat16" in judge.encoder.identity) == (dtype == "auto")


@pytest.mark.parametrize("dtype", ["auto", "float32"])
@pytest.mark.parametrize("body", ["model_folder", "encoder"])
def test_a_student_predicts_as_it_did_when_saved(
    body, dtype, bfloat16_cpu, request, sample, tmp_path, monkeypatch
):
    student = fitted(request.getfixturevalue(body), sample, dtype=dtype, epochs=1)
    student.save(tmp_path)
    monkeypatch.setattr(loading, "has_bfloat16", lambda: dtype == "float32")  # another machine
    found = uqlit.load(tmp_path).predict(sample.text).probs
    np.testing.assert_allclose(found, student.predict(sample.text).probs, atol=1e-6)


def gradient(body, queries):
    body.zero_grad()
    with FlopCounterMode(display=False) as arithmetic:
        readout = body(queries)
        readout.logprobs.sum().backward()
    gradients = [weight.grad.flatten() for weight in body.parameters() if weight.requires_grad]
    return torch.cat([readout.pooled.flatten(), *gradients]), arithmetic.get_total_flops()


@pytest.mark.parametrize("architecture", sorted(TREE_ARCHITECTURES))
def test_the_frozen_half_runs_once(architecture, sample):
    body = LoraBody(tiny_model(architecture), upper_half=True)
    queries = body.queries(list(sample.text[:6]), uqlit.Task(["negative", "very positive"]))
    body.checkpointing = True  # which also takes the plain attention
    expected, _ = gradient(body.train(False), queries)
    body.checkpointing = False
    _, whole = gradient(body, queries)
    with body.being_trained():
        with torch.no_grad():
            list(body.read(queries[::-1]))
        found, upper = gradient(body, queries)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)
    assert upper < 0.95 * whole


def test_an_adapter_on_every_block_leaves_nothing_frozen():
    assert not FrozenHalf(LoraBody(tiny_model()).model.net).blocks


def test_training_is_the_same_without_the_stored_states(model_folder, sample, monkeypatch):
    expected = fitted(model_folder, sample).predict(sample.text).probs
    monkeypatch.setattr(FrozenHalf, "skipped", lambda *_: nullcontext())
    np.testing.assert_allclose(fitted(model_folder, sample).predict(sample.text).probs, expected, atol=1e-3)


@pytest.mark.parametrize(("given", "expected"), [({}, "3000"), ({"GOMP_SPINCOUNT": "7"}, "7")])
def test_waiting_threads_sleep_unless_the_user_says_otherwise(given, expected):
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    script = "import os, uqlit; print(os.environ['GOMP_SPINCOUNT'])"
    assert (
        subprocess.check_output([sys.executable, "-c", script], env=environment | given, text=True).strip()
        == expected
    )
