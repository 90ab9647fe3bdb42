"""Streaming, running out of memory, several processes, and the benchmark. No test asserts a time."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import BertModel, LlamaModel

import uqlit
from test_students import ByLength, fitted
from tiny import tiny_model
from uqlit.bench import random_models
from uqlit.bench import run as table
from uqlit.data.datasets import sample_path
from uqlit.data.tables import Source


@pytest.fixture
def small_chunks(monkeypatch):
    """Files come three rows at a time. Gives the first row of every chunk that has been read."""
    read, chunks = [], Source.chunks

    def small(self, size=None):
        for chunk in chunks(self, 3):
            read.append(chunk.index[0])
            yield chunk

    monkeypatch.setattr(Source, "chunks", small)
    return read


def test_predict_writes_each_chunk_before_it_reads_the_next(
    run, encoder, sample, small_chunks, tmp_path, monkeypatch
):
    student, texts = fitted(encoder, sample), ["", *sample.text[:7], ""]
    student.save(tmp_path / "student")
    pd.DataFrame({"id": range(9), "text": texts}).to_csv(tmp_path / "in.csv", index=False)
    written = []
    monkeypatch.setattr(
        "uqlit.data.writers.write_text", lambda parts, _: written.extend(small_chunks[-1] for _ in parts)
    )
    run("predict", tmp_path / "student", tmp_path / "in.csv")
    assert written == [0, 3, 6]

    _, _, err = run("predict", tmp_path / "student", tmp_path / "in.csv", "--out", tmp_path / "out.parquet")
    assert err == "warning: 2 of 9 texts were empty, and have no scores.\n"
    found = pd.read_parquet(tmp_path / "out.parquet")
    np.testing.assert_allclose(found.total[1:8], student.predict(texts[1:8]).total, atol=1e-5)
    assert list(found.id) == list("012345678")


@pytest.mark.parametrize("name", ["out.jsonl", "out.parquet"])
def test_trust_in_chunks_is_trust_at_once(name, run, model_folder, small_chunks, tmp_path):
    prompts = ["", "", "", "Why?", [{"role": "user", "content": "When?"}], "Who?", "Why?"]
    rows = [json.dumps({"id": n, "prompt": prompt}) for n, prompt in enumerate(prompts)]
    (tmp_path / "in.jsonl").write_text("\n".join(rows))
    options = ["--model", model_folder, "--judge", "exact", "--max-new-tokens", 4, "--out", tmp_path / name]
    assert run("trust", tmp_path / "in.jsonl", *options)[0] == 0
    with pytest.warns(UserWarning, match="3 of 7"):
        expected = uqlit.Trust(model_folder, "exact", max_new_tokens=4).score(prompts)
    found = uqlit.TrustScores.load(tmp_path / name)
    assert found == expected and found[3].tokens != found[6].tokens


@pytest.fixture
def small_card(monkeypatch):
    """Gives a function that makes every pass over more than so many tokens run out of memory."""

    def shrink(most):
        refused = []
        for kind in (LlamaModel, BertModel):

            def forward(self, input_ids=None, *args, real=kind.forward, **kwargs):
                if input_ids.numel() > most:
                    refused.append(input_ids.numel())
                    raise torch.OutOfMemoryError
                return real(self, input_ids, *args, **kwargs)

            monkeypatch.setattr(kind, "forward", forward)
        return refused

    return shrink


@pytest.mark.parametrize("tree", [True, False])
@pytest.mark.parametrize("job", ["teacher", "rollouts"])
def test_a_model_goes_on_with_smaller_passes(job, tree, task, sample, small_card):
    model = tiny_model()
    model.use_tree = tree

    def work():
        if job == "teacher":
            return uqlit.PromptEnsemble(model, task).members(sample.text[:6])
        scores = uqlit.Trust(model, "exact", max_new_tokens=4).score(sample.text[:8], ["It is"] * 8)
        return [hash(tuple(token.rollouts)) for answer in scores for token in answer.tokens]

    expected, refused = work(), small_card(200)
    np.testing.assert_allclose(work(), expected, atol=1e-4)
    assert refused
    small_card(3)
    with pytest.raises(uqlit.InputError, match="too small for even one text"):
        work()


@pytest.mark.parametrize("kind", ["adapter", "encoder"])
def test_a_student_trains_and_predicts_in_less_memory(
    kind, encoder, model_folder, sample, small_card, no_dropout
):
    backbone = encoder if kind == "encoder" else model_folder
    expected, refused = fitted(backbone, sample).predict(sample.text).probs, small_card(130)
    student = fitted(backbone, sample)
    np.testing.assert_allclose(student.predict(sample.text).probs, expected, atol=2e-3)
    assert refused and student.body.checkpointing


NO_DROPOUT = "import torch; torch.nn.Dropout.p = property(lambda _: 0.0, lambda *_: None)"


@pytest.fixture
def no_dropout(monkeypatch):
    monkeypatch.setattr(torch.nn.Dropout, "p", property(lambda _: 0.0, lambda *_: None), raising=False)


def test_two_processes_train_the_student_of_one(run, model_folder, sample, no_dropout, tmp_path):
    script = tmp_path / "distil.py"
    script.write_text(
        f"{NO_DROPOUT}\nimport sys, uqlit.cli, uqlit.students.training as t\n"
        "gradient, seen = t._gradient, []\n"
        "t._gradient = lambda goal, rows, size: seen.extend(rows) or gradient(goal, rows, size)\n"
        "status = uqlit.cli.main()\nprint(f'trained on {len(seen)} rows')\nsys.exit(status)"
    )
    command = ["distill", sample_path("train"), "--model", model_folder, "--no-cache"]
    command += "--max-rows 23 --epochs 1 --learning-rate 0.01 --out".split()  # the last batch has one row
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = f"launch --multi_gpu --num_processes 2 --main_process_ip 127.0.0.1 --main_process_port {port}"
    done = subprocess.run(
        [Path(sys.executable).with_name("accelerate"), *launch.split(), script, *command, tmp_path / "two"],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Saved in") == 1
    assert "trained on 9 rows" in done.stdout and "trained on 8 rows" in done.stdout
    assert run(*command, tmp_path / "one", "--device", "cpu")[0] == 0
    one, two = (uqlit.load(tmp_path / name) for name in ("one", "two"))
    np.testing.assert_allclose(two.predict(sample.text).probs, one.predict(sample.text).probs, atol=1e-3)
    np.testing.assert_allclose(two.history_, one.history_, atol=1e-3)


@pytest.mark.parametrize("kind", ["llama", "gpt2", "t5"])
def test_a_merged_student_says_the_same_and_saves_whole(kind, sample, tmp_path):
    model = tiny_model(kind)
    weights = {name: weight.clone() for name, weight in model.net.state_dict().items()}
    student = uqlit.distill(ByLength(), sample.text, backbone=model, epochs=1, learning_rate=1e-2)
    expected = student.predict(sample.text).probs
    np.testing.assert_allclose(student.merge().merge().predict(sample.text).probs, expected, atol=1e-4)
    assert any(getattr(layer, "merged", False) for layer in student.body.modules())
    assert all(torch.equal(weights[name], weight) for name, weight in model.net.state_dict().items())
    student.save(tmp_path)
    np.testing.assert_array_equal(uqlit.load(tmp_path, backbone=model).predict(sample.text).probs, expected)


def test_the_benchmark_on_random_weights(monkeypatch):
    shape = {"vocab_size": 4000, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
    monkeypatch.setattr(random_models, "MISTRAL_7B", {**shape, "num_attention_heads": 8})
    monkeypatch.setitem(random_models.MINILM, "num_hidden_layers", 1)
    monkeypatch.delenv("UQLIT_DATA", raising=False)
    found = table.run_benchmarks(
        table.Workload(None, None, "cpu", "auto", True, True), table.WORKS[:4], rounds=1
    )
    assert len(table.as_table(json.loads(json.dumps(found)))) == 16
    assert len(found["gaps"]) == 5 and max(found["gaps"].values()) < 1e-3


def test_the_bench_command(run, model_folder):
    status, out, _ = run("bench", "--quick", "--only", "rollouts", "--model", model_folder)
    assert status == 0 and "one batch per position" in out
    for options, message in {
        "--only speed": "Unknown work",
        "--only entropy": "--polygraph",
        "--random-7b --device cpu": "needs a CUDA GPU",
    }.items():
        status, _, err = run("bench", *options.split())
        assert status == 2 and message in err
