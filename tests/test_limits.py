"""Past a limit the refusal is quick; below it, large input works and does not slow the rest."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import uqlit
from test_students import fitted
from tiny import tiny_model
from uqlit.core import limits

CAPPED = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2_000_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from uqlit.cli import main
print([main(arguments) for arguments in json.loads(sys.argv[1])])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_refusals_fit_in_a_cap_on_memory_and_time(model_folder, tmp_path):
    files = {
        "line.csv": ("text\n" + "a" * 60_000_000, limits.LINE),
        "text.txt": ("a" * 2_000_000, limits.TEXT),
        "deep.jsonl": ('{"text": "a", "more": ' + "[" * 5_000_000, limits.NESTING),
        "classes.csv": ("text,label\n" + "".join(f"a,class {n}\n" for n in range(50_000)), limits.CLASSES),
        "label.csv": ("text,label\na,b\nc," + "d" * 100_000, limits.LABEL),
    }
    for name, (content, _) in files.items():
        (tmp_path / name).write_text(content)
    (tmp_path / "fine.txt").write_text("one\ntwo\n")
    (tmp_path / "task.toml").write_text(f"labels = ['a', 'b']\nprompts = {['{text}'] * 10_000}")
    cases = [(["distill", name, "--out", "out"], limit) for name, (_, limit) in files.items()]
    cases += [
        (["distill", "fine.txt", "--out", "out", "--task", "task.toml"], limits.PROMPTS),
        (["trust", "--prompt", "Why?", "--samples", "1000000000"], limits.SAMPLES),
        (["trust", "--prompt", "Why?", "--max-new-tokens", "1000000000"], limits.NEW_TOKENS),
    ]
    commands = json.dumps([[*arguments, "--model", str(model_folder)] for arguments, _ in cases])
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, commands], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.strip() == str([2] * len(cases)), done.stderr
    for line, (_, limit) in zip(done.stderr.splitlines(), cases, strict=True):
        assert f"over the limit of {limit.most:,} {limit.of}" in line and len(line) < 300


def test_77_classes_with_long_names(run, encoder, model_folder, tmp_path):
    things = "card transfer refund deposit cheque loan fee rate limit code statement".split()
    classes = [
        f"my {thing} was {fate} abroad"
        for thing in things
        for fate in "lost late wrong denied doubled stolen unclear".split()
    ]
    task = uqlit.Task(classes, ["{text}\nThe topic?", "{text}\nWhat is wrong?"])
    task.save(tmp_path / "task.toml")
    rows = pd.DataFrame({"text": [f"Help: {name}." for name in classes], "label": classes})
    rows[::3].to_csv(tmp_path / "in.csv")
    options = ["--task", tmp_path / "task.toml", "--model", model_folder, "--epochs", 1]
    assert run("distill", tmp_path / "in.csv", "--out", tmp_path / "out", *options)[0] == 0
    prediction = uqlit.load(tmp_path / "out").predict(["My card is gone."])
    assert prediction.classes == classes
    assert prediction.probs.sum() == pytest.approx(1)
    assert prediction.epistemic > 0


def work_of(net, call):
    """The cells of attention that `call` makes `net` compute."""
    cells = []
    with net.get_input_embeddings().register_forward_pre_hook(
        lambda _, ids: cells.append(ids[0].numel() * ids[0].shape[-1])
    ):
        return call(), sum(cells)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["teacher", "student", "batches", "encoder"])
def test_a_text_of_5000_words_does_not_slow_the_others(kind, encoder, sample, task):
    base = tiny_model(max_position_embeddings=8192)
    base.use_tree = kind != "batches"
    if kind in ("teacher", "batches"):
        model = uqlit.PromptEnsemble(base, uqlit.Task(task.labels, task.prompts[:2]))
        net = base.net
    else:
        model = fitted(encoder if kind == "encoder" else base, sample, epochs=1)
        net = model.body.net if kind == "encoder" else model.body.model.net
    short = list(sample.text)
    long = "it is the " * 1667
    alone, short_work = work_of(net, lambda: model.predict(short))
    _, long_work = work_of(net, lambda: model.predict([long]))
    mixed, mixed_work = work_of(net, lambda: model.predict([*short[:9], long, *short[9:]]))
    assert mixed.status[9] == ("truncated" if kind == "encoder" else "ok")
    assert mixed_work < 1.15 * (short_work + long_work)
    np.testing.assert_allclose(np.delete(mixed.probs, 9, 0), alone.probs, atol=1e-4)
