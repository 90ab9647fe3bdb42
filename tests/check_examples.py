"""Examples of what checking stores. `python tests/check_examples.py VERSION` makes tests/stored_checks/VERSION.

As in examples.py, a head is kept as the list of its tensors. The base model is that of tests/stored/0.1.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

import uqlit
from examples import TEXTS, fill

TESTS = Path(__file__).parent
RESPONSES = ["It is", "No"]


def copy_base(folder):
    fill(shutil.copytree(TESTS / "stored" / "0.1" / "base", folder / "base"))
    return folder / "base"


def fill_students(folder):
    """Seeded heads. The reader's signature is a result of the base model, and is kept as it was."""
    fill(folder)
    head = folder / "reader" / "head.safetensors"
    signature = np.array(json.loads((folder / "signature.json").read_text()))
    save_file({**load_file(head), "signature": signature}, head)


def said_by_students(folder):
    reader = uqlit.load(folder / "reader", backbone=folder / "base")
    checked = uqlit.CheckScores.load(folder / "checked.jsonl")
    return {
        "reader": reader.score(TEXTS, RESPONSES).confidence.tolist(),
        "scores": uqlit.load(folder / "scores").rescore(checked).confidence.tolist(),
    }


def make(folder):
    base = copy_base(folder)
    check = uqlit.Check(base, "exact", samples=2, max_new_tokens=2)
    for name in ("checked.jsonl", "checked.parquet"):
        scores = check.score(TEXTS, RESPONSES)
        scores.settings["model"] = "base"
        scores.save(folder / name)

    scores = check.score(uqlit.load_sample().text[:20], RESPONSES * 10)
    hosted = uqlit.CheckScores(scores.answers, {**scores.settings, "model": "openai:example"})
    right = [True, False] * 10
    for name, source in {"reader": scores, "scores": hosted}.items():
        student = uqlit.distill_check(source, right)
        student.threshold = uqlit.choose_threshold(right, right, max_error=0.5)
        student.save(folder / name)
        tensors = load_file(folder / name / "head.safetensors")
        if "signature" in tensors:
            (folder / "signature.json").write_text(json.dumps(tensors["signature"].round(4).tolist()))
        listing = {key: [str(tensor.dtype), tensor.shape] for key, tensor in tensors.items()}
        (folder / name / "head.tensors.json").write_text(json.dumps(listing))
        manifest = folder / name / "uqlit.json"
        manifest.write_text(manifest.read_text().replace(f"{folder}/", ""))

    fill_students(folder)
    (folder / "expected.json").write_text(json.dumps(said_by_students(folder), indent=1))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(scratch))
        left_out = shutil.ignore_patterns("base", "*.safetensors", "README.md")
        shutil.copytree(scratch, TESTS / "stored_checks" / sys.argv[1], ignore=left_out)
