"""Examples of the stored formats. `python tests/examples.py NAME` makes a new set in tests/stored/NAME.

The repository holds no model weights. A weights file is kept as the list of its tensors, which `fill` gives
seeded values. An exported graph is kept without its matrices, which are filled in the same way.
"""

import json
import shutil
import sys
import zlib
from pathlib import Path

import numpy as np
import onnx
import torch
from safetensors.numpy import load_file, save_file
from transformers import BertConfig, BertModel

import uqlit
from tiny import save_model, tiny_model
from uqlit.cli import main
from uqlit.commands.distill import _write_members
from uqlit.core.cache import Cache
from uqlit.students.training import Objective, train

TEXTS = ["A joy from start to finish.", "It broke within a day."]
STUDENTS = ["adapter", "adapter-paper", "encoder", "trust"]


def matrices_of(graph):
    return [
        tensor
        for tensor in graph.graph.initializer
        if len(tensor.dims) == 2 and tensor.data_type == onnx.TensorProto.FLOAT
    ]


def strip_graph(path):
    graph = onnx.load(path)
    for tensor in matrices_of(graph):
        tensor.ClearField("raw_data")
    for node in graph.graph.node:
        node.ClearField("metadata_props")  # where in the source it came from
    path.with_suffix(".graph").write_bytes(graph.SerializeToString())
    path.unlink()


def fill_graph(path):
    graph = onnx.load_from_string(path.read_bytes())
    for number, tensor in enumerate(matrices_of(graph)):
        values = np.random.RandomState(number).uniform(-0.3, 0.3, tensor.dims)
        tensor.raw_data = values.astype("float32").tobytes()
    onnx.save(graph, path.with_suffix(".onnx"))


def fill(folder):
    for path in folder.rglob("*.graph"):
        fill_graph(path)
    for listing in folder.rglob("*.tensors.json"):
        tensors = {}
        for name, (dtype, shape) in json.loads(listing.read_text()).items():
            values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-0.3, 0.3, shape)
            if "shrunk" in name:
                values = values / 10
            elif "marks" in name:
                values = values + [3, 7]
            if "norm" in name.lower() or "spread" in name:
                values = values + 1
            tensors[name] = np.array(values, dtype)
        save_file(tensors, str(listing).replace(".tensors.json", ".safetensors"), {"format": "pt"})


def said_by(folder, name):
    if name == "trust":
        return uqlit.load(folder / name).score(TEXTS, ["It is", "No"]).trust.tolist()
    backbone = None if name == "exported" else folder / "base"
    prediction = uqlit.load(folder / name, backbone=backbone).predict(TEXTS)
    return np.column_stack([prediction.probs, prediction.epistemic]).tolist()


def cached_calls(folder):
    """Asks the base model for label scores and rollouts. Gives its cache."""
    cache = Cache(folder / "cache")
    model = uqlit.load_model(folder / "base", cache=cache)
    model.identity = "the example"  # a folder's own has its path and its files' times
    uqlit.PromptEnsemble(model, uqlit.Task.load(folder / "task.toml")).predict(TEXTS)
    return cache, uqlit.Trust(model, "exact", samples=2, max_new_tokens=2).score(TEXTS)


def write_for_users(folder, out):
    """What `uqlit distill` writes beside a student."""
    rows = uqlit.load_sample().head(30)
    task = folder / "task.toml"
    out.mkdir()
    rows.to_csv(out / "rows.csv")
    inputs = ["distill", out / "rows.csv", "--task", task, "--model", folder / "base"]
    options = ["--epochs", 0, "--no-cache", "--out", out / "run"]
    main([str(argument) for argument in inputs + options])
    for name in ("metrics.json", "seen.json"):
        shutil.copy(out / "run" / name, out)
    _write_members(
        uqlit.PromptEnsemble(folder / "base", uqlit.Task.load(task)), TEXTS, out / "teacher.parquet"
    )
    shutil.rmtree(out / "run")
    (out / "rows.csv").unlink()


class OneNumber(Objective):
    rows = 2

    def __init__(self, fails_at=np.inf):
        super().__init__()
        self.x = torch.nn.Parameter(torch.zeros(()))
        self.fails_at = fails_at

    def forward(self, rows):
        return (self.x - 3) ** 2

    def score(self):
        assert self.x < self.fails_at
        return -self.x.item()

    def learn(self, checkpoint):
        return train(self, [{"params": [self.x], "lr": 0.1}], 3, 2, checkpoint=checkpoint)


def make(folder):
    rows = uqlit.load_sample().head(12)
    task = uqlit.Task(["negative", "positive"], ["{text}\nGood?", "{text}\nBad?"])
    model = tiny_model()
    encoder = tiny_model()
    encoder.net = BertModel(
        BertConfig(
            vocab_size=600, hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8
        )
    )
    base = save_model(model, folder / "base")
    scratch = save_model(encoder, folder / "scratch")
    teacher = uqlit.PromptEnsemble(base, task).fit(rows.text, rows.label)
    for name, options in zip(STUDENTS, [{}, {"recipe": "paper"}, {"backbone": scratch}]):
        student = uqlit.distill(teacher, rows.text, rows.label, epochs=1, **options)
        student.threshold = uqlit.choose_threshold(student.predict(rows.text), rows.label, 0.9)
        student.set_rule = uqlit.choose_sets(student.predict(rows.text), rows.label, 0.5)
        student.save(folder / name)
    uqlit.distill_trust(
        uqlit.Trust(base, "exact", max_new_tokens=4).score(rows.text), scratch, epochs=1
    ).save(folder / "trust")
    shutil.rmtree(scratch)
    for path in list(folder.rglob("*.safetensors")):
        listing = {name: [str(tensor.dtype), tensor.shape] for name, tensor in load_file(path).items()}
        path.with_suffix(".tensors.json").write_text(json.dumps(listing))
    fill(folder)
    assert main(["export", str(folder / "encoder"), "--out", str(folder / "exported")]) == 0
    strip_graph(folder / "exported" / "model.onnx")
    fill(folder)
    task.save(folder / "task.toml")
    write_for_users(folder, folder / "written")
    scores = cached_calls(folder)[1]
    scores.settings["model"] = "base"
    for name in ("scores.jsonl", "scores.parquet"):
        scores.save(folder / name)
    (folder / "expected.json").write_text(
        json.dumps({name: said_by(folder, name) for name in [*STUDENTS, "exported"]}, indent=1)
    )
    for path in [*folder.rglob("*.safetensors"), *folder.rglob("*.onnx"), *folder.rglob("*.lock")]:
        path.unlink()
    for path in [*folder.rglob("*.json"), *folder.rglob("*.md")]:
        text = path.read_text().replace(f"{folder}/", "")
        path.write_text(json.dumps(json.loads(text)) if path.name == "tokenizer.json" else text)
    try:
        OneNumber(fails_at=0.25).learn(folder / "checkpoint")
    except AssertionError:
        print(f"Made {folder.name}.")


if __name__ == "__main__":
    make(Path(__file__).resolve().parent / "stored" / sys.argv[1])
