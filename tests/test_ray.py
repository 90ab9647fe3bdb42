"""A real Ray cluster, on loopback."""

import json
import os
import signal
import socket
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import uqlit
from test_students import fitted
from uqlit.commands import predict as predict_job
from uqlit.data.datasets import sample_path
from uqlit.models import cluster

TWO = ["--ray", "--ray-workers", 2]


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    """The cluster of a bare --ray. Any web request of its own would end at our proxy, and fail the tests."""
    with socket.create_server(("127.0.0.1", 0)) as proxy, pytest.MonkeyPatch.context() as patch:
        for name in ("http_proxy", "https_proxy"):
            patch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        patch.setenv("no_proxy", "127.0.0.1,localhost")
        ray = cluster.connect("local")
        patch.undo()
        assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
        yield
        ray.shutdown()
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            pytest.fail(f"The cluster asked for {proxy.accept()[0].recv(300)!r}")


@pytest.mark.slow
def test_predict_gives_the_same_rows_when_a_worker_is_killed(
    private, run, encoder, sample, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    fitted(encoder, sample).save("student")
    assert run("predict", "student", sample_path("train"), "--out", "one.parquet")[0] == 0
    fatal = uqlit.load_sample().text[40]

    def mortal(real, notes, *arguments):
        predict = real(*arguments)
        (notes / f"loaded-{os.getpid()}").touch(exist_ok=False)

        def work(texts):
            if fatal in texts and not (notes / "killed").exists():
                (notes / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return predict(texts)

        return work

    def real(*arguments):
        from uqlit.commands.predict import load_predictor

        return load_predictor(*arguments)

    monkeypatch.setattr(predict_job, "load_predictor", partial(mortal, real, tmp_path))
    assert run("predict", "student", sample_path("train"), "--out", "ray.parquet", *TWO)[0] == 0
    assert Path("killed").exists() and len(list(tmp_path.glob("loaded-*"))) in (2, 3)
    pd.testing.assert_frame_equal(pd.read_parquet("ray.parquet"), pd.read_parquet("one.parquet"), atol=1e-5)


@pytest.mark.slow
def test_trust_gives_the_same_rows(private, run, model_folder, tmp_path):
    rows = [json.dumps({"id": n, "prompt": prompt}) for n, prompt in enumerate(["Why?", "", "Who?", "Why?"])]
    (tmp_path / "in.jsonl").write_text("\n".join(rows))
    command = ["trust", tmp_path / "in.jsonl", "--model", model_folder, "--judge", "exact", "--no-cache"]
    command += ["--max-new-tokens", 4, "--out"]
    assert run(*command, tmp_path / "ray.parquet", *TWO) == run(*command, tmp_path / "one.jsonl")
    assert uqlit.TrustScores.load(tmp_path / "ray.parquet") == uqlit.TrustScores.load(tmp_path / "one.jsonl")
    assert list(pd.read_parquet(tmp_path / "ray.parquet").id) == [0, 1, 2, 3]


def test_the_teacher_gives_the_same_rows(private, run, model_folder, encoder, task, sample, tmp_path):
    sample.to_csv(file := tmp_path / "in.csv", index=False)
    options = [
        "--model",
        model_folder,
        "--backbone",
        encoder,
        "--epochs",
        1,
        "--no-cache",
        "--encoder",
        "none",
    ]
    assert run("distill", file, "--test", file, "--out", tmp_path / "out", *options, "--ray")[0] == 0
    stored = pd.read_parquet(tmp_path / "out" / "teacher.parquet")
    expected = uqlit.PromptEnsemble(model_folder, task).fit(sample.text, sample.label).members(stored.text)
    np.testing.assert_allclose([np.stack(row) for row in stored.members], expected, atol=1e-4)


def test_mistakes(run, monkeypatch, tmp_path):
    hosted = "--model openai:any --base-url http://127.0.0.1:9/v1 --ray"
    for options, message in {
        hosted: "is for local models",
        "--ray-workers 2": "Add --ray",
        "--ray": "--out",
    }.items():
        assert message in run("trust", "--prompt", "Why?", *options.split())[2]
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(uqlit.InputError, match="No Ray cluster answers"):
            cluster._join(f"127.0.0.1:{silent.getsockname()[1]}")
    monkeypatch.setitem(sys.modules, "ray", None)
    assert "uqlit[ray]" in run("trust", "--prompt", "Why?", "--out", tmp_path / "a.parquet", "--ray")[2]
