"""Examples of stored classifiers. `python tests/student_examples.py VERSION` makes tests/stored_students/VERSION.

As in examples.py, weights are kept as lists of tensors. The base model and the encoder are those of
tests/stored/0.1.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
from safetensors.numpy import load_file, save_file

import uqlit
from check_examples import TESTS, copy_base
from examples import TEXTS, fill
from uqlit.students.paired import Mix
from uqlit.teachers import blend

CLASSIFIERS = ["encoder", "paired"]


def said_by_classifier(folder, name):
    prediction = uqlit.load(folder / name, backbone=folder / "base").predict(TEXTS)
    columns = [prediction.probs, prediction.epistemic, prediction.novelty, prediction.accept]
    return np.column_stack(columns).tolist()


def sentence_encoder(folder):
    """An encoder with a prefix and a dense layer."""
    fill(shutil.copytree(TESTS / "stored" / "0.1" / "encoder" / "encoder", folder))
    dense = {"in_features": 8, "out_features": 6, "bias": False, "activation_function": "torch.nn.Tanh"}
    files = {
        "1_Pooling/config.json": {"pooling_mode_mean_tokens": True},
        "config_sentence_transformers.json": {"prompts": {"query": "query: "}},
        "modules.json": [{"path": "2_Dense", "type": "sentence_transformers.models.Dense"}],
        "2_Dense/config.json": dense,
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    save_file({"linear.weight": np.eye(6, 8, dtype="float32")}, folder / "2_Dense" / "model.safetensors")
    (folder / "classifier.safetensors").unlink()
    return folder


def make(folder):
    rows = uqlit.load_sample().head(24)
    task = uqlit.Task(["negative", "positive"], ["{text}\nGood?", "{text}\nBad?"])
    embeddings = uqlit.EmbeddingEnsemble(task, sentence_encoder(folder / "scratch"))
    blended = uqlit.BlendedEnsemble(uqlit.PromptEnsemble(copy_base(folder), task), embeddings)
    with patch.object(blend, "choose_mix", return_value=Mix(0.5, 1.5)):
        blended.fit(rows.text, rows.label)
    for name, teacher in zip(CLASSIFIERS, [embeddings, blended]):
        student = uqlit.distill(teacher, rows.text, rows.label, epochs=1)
        student.threshold = uqlit.choose_threshold(student.predict(rows.text), rows.label, 0.9)
        student.save(folder / name)
    shutil.rmtree(folder / "scratch")

    for path in list(folder.rglob("*.safetensors")):
        listing = {name: [str(tensor.dtype), tensor.shape] for name, tensor in load_file(path).items()}
        path.with_suffix(".tensors.json").write_text(json.dumps(listing))
    for path in folder.rglob("*.json"):
        text = path.read_text().replace(f"{folder}/", "")
        path.write_text(json.dumps(json.loads(text)) if path.name == "tokenizer.json" else text)
    fill(folder)
    expected = {name: said_by_classifier(folder, name) for name in CLASSIFIERS}
    (folder / "expected.json").write_text(json.dumps(expected, indent=1))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(scratch))
        left_out = shutil.ignore_patterns("base", "*.safetensors", "README.md", "*.lock")
        shutil.copytree(scratch, TESTS / "stored_students" / sys.argv[1], ignore=left_out)
