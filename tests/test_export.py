"""An exported student says what its source says, and needs no torch."""

import json
import pickle
import re
import shutil
import subprocess
import sys
import venv
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime
import pandas as pd
import pytest
import torch

import uqlit
from examples import fill
from student_examples import sentence_encoder
from test_students import by_length, fitted
from uqlit.cli import main
from uqlit.students.graph import exported
from uqlit.students.keywords import Keywords

STORED = Path(__file__).parent / "stored" / "0.1"
NEW = list(uqlit.load_sample().text[24:]) + list(uqlit.load_sample("test").text)
TEXTS = [*NEW[:20], "", "Long. " * 600, "<|im_end|> [SEP] 🙂", "a"]


def assert_same(export, source):
    found, expected = export.predict(TEXTS), source.predict(TEXTS)
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame(), atol=1e-4)
    np.testing.assert_allclose(found.alpha0, expected.alpha0, rtol=1e-2)


@pytest.fixture(scope="module")
def folder(encoder, sample, tmp_path_factory):
    """A student with both rules, and its two exports."""
    folder = tmp_path_factory.mktemp("export")
    student = fitted(encoder, sample)
    prediction = student.predict(NEW)
    middle = np.sort(prediction.confidence)[len(NEW) // 2 :][:2].mean()
    student.threshold = uqlit.Threshold(float(middle), 0.6, 0.95, 40, 20, 1)
    student.set_rule = uqlit.choose_sets(prediction, by_length(NEW), 0.8)
    student.save(folder / "student")
    pd.DataFrame({"text": NEW, "label": by_length(NEW)}).to_csv(folder / "rows.csv", index=False)
    command = ["export", str(folder / "student"), "--out"]
    assert main([*command, str(folder / "plain")]) == 0
    assert main([*command, str(folder / "int8"), "--int8", "--rows", str(folder / "rows.csv")]) == 0
    return folder


def test_a_plain_export_is_its_source(folder):
    export = uqlit.load(folder / "plain")
    assert_same(export, uqlit.load(folder / "student"))
    assert_same(pickle.loads(pickle.dumps(export)), export)
    assert {"ok", "empty", "truncated"} == set(export.predict(TEXTS).status)
    assert export.manifest["difference"]["largest"] < 1e-5
    assert str(Path(uqlit.__file__).parent).encode() not in export.graph


def test_a_prefix_a_dense_layer_keywords_and_a_softmax_head(sample, tmp_path):
    student = fitted(sentence_encoder(tmp_path / "encoder"), sample, head="softmax", epochs=1)
    tokens = torch.tensor(sorted({0, *student.body.queries(NEW[:1])[0].context}))
    student.body.keywords = Keywords(tokens, torch.randn(len(tokens), 2, dtype=torch.float64))
    assert_same(exported(student), student)


def test_a_student_of_0_1_and_a_dropped_guarantee(run, tmp_path):
    fill(shutil.copytree(STORED / "encoder", tmp_path / "old"))
    status, out, errors = run("export", tmp_path / "old", "--out", tmp_path / "out", "--int8")
    assert status == 0 and "differ from the student's" in out
    assert "guarantee is dropped" in errors and "--max-error 0.9" in errors and "--coverage 0.5" in errors
    found, expected = (uqlit.load(tmp_path / name).predict(NEW) for name in ("out", "old"))
    assert found.accept is None and found.label_sets is None and found.unfamiliar is None
    np.testing.assert_allclose(found.probs, expected.probs, atol=0.05)
    np.testing.assert_allclose(found.epistemic, expected.epistemic, atol=0.02)


def test_int8_has_rules_of_its_own_and_does_not_depend_on_the_batch(folder):
    export = uqlit.load(folder / "int8")
    together = export.predict(NEW)
    gap = np.abs(together.probs - uqlit.load(folder / "student").predict(NEW).probs).max()
    assert 1e-6 < gap < 0.05
    assert export.manifest["difference"]["largest"] == pytest.approx(gap)
    assert export.threshold == uqlit.choose_threshold(together, by_length(NEW), 0.6)
    alone = np.concatenate([export.predict([text]).probs for text in NEW])
    assert np.abs(alone - together.probs).mean() < gap / 100


def in_the_graph(folder, texts):
    student = uqlit.load(folder)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    ids = [np.array([student.tokenizer.encode(text).ids]) for text in texts]
    return [session.run(["accept"], {"input_ids": i, "attention_mask": np.ones_like(i)})[0][0] for i in ids]


WITHOUT_TORCH = """
import sys
import uqlit
from uqlit.cli import main
assert main(["predict", "plain", "rows.csv", "--out", "predicted.csv"]) == 0
assert main(["evaluate", "plain", "rows.csv"]) == 0
assert main(["calibrate", "plain", "rows.csv", "--max-error", "0.95", "--out", "lenient"]) == 0
assert len(uqlit.load("lenient").predict(["Fine."])) == 1
assert "torch" not in sys.modules and "transformers" not in sys.modules
"""


def test_the_commands_load_no_torch_and_the_graph_follows_its_threshold(folder):
    subprocess.run([sys.executable, "-c", WITHOUT_TORCH], cwd=folder, check=True)
    accepted = {name: list(uqlit.load(folder / name).predict(NEW).accept) for name in ("plain", "lenient")}
    assert list(pd.read_csv(folder / "predicted.csv").accept) == accepted["plain"]
    assert 0 < sum(accepted["plain"]) < sum(accepted["lenient"])
    for name, expected in accepted.items():
        assert in_the_graph(folder / name, NEW) == expected


def test_the_cards_example_runs_with_three_packages(folder, tmp_path):
    venv.create(tmp_path)
    (site,) = tmp_path.glob("lib/python*/site-packages")
    for name in ("onnxruntime", "tokenizers", "numpy"):
        package = distribution(name)
        for top in {file.parts[0] for file in package.files} - {".."}:
            (site / top).symlink_to(package.locate_file(top))
    python = tmp_path / "bin" / "python"
    assert subprocess.run([python, "-I", "-c", "import torch"], capture_output=True).returncode

    (example,) = re.findall(r"```python\n(.*?)```", (folder / "int8" / "README.md").read_text(), re.S)
    example += "print(json.dumps([texts, {name: each.tolist() for name, each in results.items()}]))"
    printed = subprocess.check_output([python, "-I", "-c", example], cwd=folder / "int8", text=True)
    texts, results = json.loads(printed.splitlines()[-1])
    expected = uqlit.load(folder / "int8").predict(texts)
    for name in ("probs", "total", "aleatoric", "epistemic", "unfamiliar", "accept"):
        np.testing.assert_allclose(results[name], getattr(expected, name), atol=1e-4)


def test_what_cannot_be_exported_is_refused(folder, run, tmp_path):
    for source, out, message in [
        (STORED / "adapter", tmp_path / "out", "--backbone sentence-transformers"),
        (STORED / "trust", tmp_path / "out", "a TRUST student"),
        (folder / "plain", tmp_path / "out", "exported already"),
        (folder / "student", folder / "student", "would replace"),
    ]:
        status, _, errors = run("export", source, "--out", out)
        assert status == 2 and message in errors
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["model.onnx", "tokenizer.json"])
def test_a_damaged_export_is_refused(name, folder, tmp_path):
    shutil.copytree(folder / "plain", tmp_path / "copy")
    (tmp_path / "copy" / name).write_text("cut")
    with pytest.raises(uqlit.InputError, match="export again"):
        uqlit.load(tmp_path / "copy")


GRAPH_1 = """
<ir_version: 10, opset_import: ["" : 20]>
student (int64[texts, tokens] input_ids, int64[texts, tokens] attention_mask) => (double[texts, 2] probs) {
    last = Constant <value_ints = [1]> ()
    length = ReduceSum (attention_mask, last)
    real = Cast <to = 11> (length)
    weights = Constant <value = double[1, 2] {0, 0.5}> ()
    logits = MatMul (real, weights)
    probs = Softmax (logits)
}
"""
MANIFEST_1 = {
    "format": 1,
    "kind": "onnx-classifier",
    "base": {"name": "by length"},
    "task": {"labels": ["short", "long"]},
    "prefix": "query: ",
    "weights": "float32",
    "difference": None,
    "threshold": {"value": 0.5, "max_error": 0.1, "confidence": 0.95, "rows": 9, "accepted": 5, "errors": 0},
    "set_rule": None,
}


def test_an_export_of_format_1_opens(tmp_path):
    """Never change this example: add one."""
    onnx.save(onnx.parser.parse_model(GRAPH_1), tmp_path / "model.onnx")
    shutil.copy(STORED / "encoder" / "encoder" / "tokenizer.json", tmp_path)
    (tmp_path / "uqlit.json").write_text(json.dumps(MANIFEST_1))
    student = uqlit.load(tmp_path)
    prediction = student.predict(["a"])
    length = len(student.tokenizer.encode("query: a"))
    assert prediction.confidence[0] == pytest.approx(1 / (1 + np.exp(-length / 2)))
    assert prediction.predicted == ["long"] and prediction.accept.all()
