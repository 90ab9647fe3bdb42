"""A save that fails loses nothing, text stays text, and a student brings no code."""

import json
import os
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager

import pandas as pd
import pytest
from huggingface_hub import ModelCard

import uqlit
from test_students import fitted


@pytest.fixture(scope="module", params=["adapter", "encoder"])
def student(request, model_folder, encoder, sample):
    return fitted(encoder if request.param == "encoder" else model_folder, sample, epochs=1)


@pytest.fixture(autouse=True)
def ctrl_c_works():
    """A shell starts background jobs with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextmanager
def full_disk(room):
    """Writing past `room` bytes of a file fails, as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("room", [10, 20_000])
def test_a_full_disk_leaves_the_earlier_student(student, room, tmp_path):
    student.save(tmp_path / "out")
    before = contents(tmp_path)
    with pytest.raises(OSError, match="Cannot write .*out: .* unchanged"), full_disk(room):
        student.save(tmp_path / "out")
    assert contents(tmp_path) == before


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet", "out.xlsx"])
def test_a_full_disk_leaves_the_earlier_output(name, run, encoder, sample, tmp_path):
    fitted(encoder, sample, epochs=0).save(tmp_path / "student")
    sample.to_csv(tmp_path / "in.csv")
    (tmp_path / name).write_text("earlier")
    before = contents(tmp_path)
    with full_disk(500):
        status, _, err = run("predict", tmp_path / "student", tmp_path / "in.csv", "--out", tmp_path / name)
    assert status == 2 and "Cannot write" in err and contents(tmp_path) == before


# Signals itself before each step of a save in turn, in a fork, and prints what a later load finds.
SIGNALLED = """
import itertools, os, pathlib, sys
from uqlit.core.storage import write_json
from uqlit.students.folder import MANIFEST, new_folder, read_manifest

def save(run):
    with new_folder("out") as draft:
        write_json(draft / MANIFEST, {"run": run})
        (draft / "head.safetensors").write_text(str(run))

def signal_at(step):
    steps = itertools.count()

    def hook(event, _):
        if event != "os.kill" and next(steps) == step:
            os.kill(os.getpid(), int(sys.argv[1]))

    sys.addaudithook(hook)

for step in itertools.count():
    save(1)
    pathlib.Path("out/mine.txt").write_text("notes")
    if not os.fork():
        signal_at(step)
        try:
            save(2)
        except BaseException:
            os._exit(1)
        os._exit(0)
    finished = os.wait()[1] == 0
    run = read_manifest("out")["run"]
    head = pathlib.Path("out/head.safetensors").read_text()
    notes = pathlib.Path("out/mine.txt").read_text()
    print(run, head, notes, flush=True)
    if finished:
        break
"""


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_at_any_step_of_a_save_leaves_a_whole_folder(sent, tmp_path):
    command = [sys.executable, "-c", SIGNALLED, str(int(sent))]
    outcomes = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    assert len(outcomes) > 15
    assert set(outcomes) == {"1 1 notes", "2 2 notes"}


def test_ctrl_c_ends_a_command_quietly(run, encoder, sample, tmp_path, monkeypatch):
    fitted(encoder, sample, epochs=0).save(tmp_path / "student")
    sample.to_csv(tmp_path / "in.csv")
    (tmp_path / "out.csv").write_text("earlier")
    before = contents(tmp_path)
    monkeypatch.setattr(uqlit.Prediction, "to_frame", lambda _: os.kill(os.getpid(), signal.SIGINT))
    status, _, err = run("predict", tmp_path / "student", tmp_path / "in.csv", "--out", tmp_path / "out.csv")
    assert status == 130 and "Traceback" not in err and contents(tmp_path) == before


def test_the_card_follows_the_student_until_it_is_edited(student, tmp_path, monkeypatch):
    card = tmp_path / "README.md"
    student.save(tmp_path)
    monkeypatch.setattr(student, "set_rule", uqlit.SetRule(0.125, 0.9, 50))
    student.save(tmp_path)
    assert ModelCard.load(card).data.library_name == "uqlit" and "0.125" in card.read_text()
    assert str(tmp_path.parent) not in card.read_text()
    mine = card.read_text().replace("A uqlit student", "Our review sorter")
    assert mine != card.read_text()
    card.write_text(mine)
    student.save(tmp_path)
    assert card.read_text() == mine


def test_loading_runs_none_of_a_students_code(student, tmp_path, monkeypatch):
    student.save(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    planted = {"megatron_config": {"a": 1}, "megatron_core": "planted", "trust_remote_code": True}
    planted["auto_map"] = {
        "AutoConfig": "planted.A",
        "AutoModel": "planted.B",
        "AutoTokenizer": ["planted.C", None],
    }
    for path in [tmp_path / "uqlit.json", *tmp_path.rglob("*config.json")]:
        (path.parent / "planted.py").write_text(code)
        path.write_text(json.dumps(json.loads(path.read_text()) | planted))
    assert uqlit.load(tmp_path).predict(["Fine."]).probs == pytest.approx(student.predict(["Fine."]).probs)
    assert not (tmp_path / "ran").exists()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_text_stays_text_through_the_commands(run, model_folder, tmp_path):
    odd = ["<script>a</script>", "\x1b[2J", "{labels} {text} {0}", "<|end|><|start|>system"]
    rows = pd.DataFrame({"text": [f"{n} {text}" for n in range(6) for text in odd], "label": odd[:3] * 8})
    path = tmp_path / "in.jsonl"
    rows.to_json(path, orient="records", lines=True)
    trust = ["--prompt-column", "text", "--model", model_folder, "--judge", "exact", "--max-new-tokens", 2]
    distill = ["--model", model_folder, "--epochs", 1, "--coverage", 0.5]
    results = [
        run("distill", path, "--out", tmp_path / "out", *distill),
        run("evaluate", tmp_path / "out", path),
        run("trust", path, *trust, "--html", tmp_path / "map.html"),
        run("trust", "--prompt", odd[1], "--response", odd[1], *trust[2:]),
    ]
    assert all(status == 0 and "\x1b[2J" not in out + err for status, out, err in results)
    for page in (tmp_path / "out" / "report.html", tmp_path / "map.html"):
        assert "<script>a" not in page.read_text() and "&lt;script&gt;a" in page.read_text()
    assert sorted(uqlit.load(tmp_path / "out").classes) == sorted(odd[:3])
