import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import uqlit
from uqlit.cli import main
from uqlit.data.datasets import sample_path

TRAIN, TEST = sample_path("train"), sample_path("test")
RESULTS = [
    "prediction",
    "confidence",
    "total",
    "aleatoric",
    "epistemic",
    "status",
    "p_negative",
    "p_positive",
]


@pytest.fixture(scope="module")
def trained(model_folder, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "student"
    assert (
        main(
            map(str, ["distill", TRAIN, "--test", TEST, "--model", model_folder, "--out", out, "--epochs", 1])
        )
        == 0
    )
    return out


@pytest.fixture
def here(trained, tmp_path, monkeypatch):
    """A working folder with a student in `out`."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained, "out")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_evaluate_repeats_what_distill_stored(run, trained):
    stored = json.loads((trained / "metrics.json").read_text())
    scores = json.loads(run("evaluate", trained, TEST, "--json")[1])
    for key in ("accuracy", "ece", "nll", "brier"):
        assert scores[key] == pytest.approx(stored["student"][key]) and stored["teacher"][key] >= 0
    assert f"{scores['nll']:.3f}" in run("evaluate", trained, TEST)[1]
    assert uqlit.Task.load(trained / "task.toml") == uqlit.Task(["negative", "positive"])


def test_predict_gives_a_row_for_a_row(run, here):
    Path("in.csv").write_text('id,Text,status\n007,NA,new\n2,,old\n,,\n3,"=1+1",\n')
    status, out, err = run("predict", "out", "in.csv")
    table = pd.read_csv(io.StringIO(out), dtype=str, keep_default_na=False)
    assert status == 0 and "warning: 2 of 4 texts were empty" in err
    assert list(table) == ["id", "Text", "input_status", *RESULTS, "unfamiliar"]
    assert table[["id", "Text", "status"]].to_numpy().tolist() == [
        ["007", "NA", "ok"],
        ["2", "", "empty"],
        ["", "", "empty"],
        ["3", "'=1+1", "ok"],
    ]
    assert set(table.loc[1, RESULTS]) == {"", "empty"}


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("p.csv", pd.read_csv),
        ("p.tsv", pd.read_table),
        ("p.parquet", pd.read_parquet),
        ("p.jsonl", lambda path: pd.read_json(path, lines=True)),
    ],
)
def test_output_follows_its_extension(name, read, run, here):
    assert run("predict", "out", TEST, "--out", name)[:2] == (0, "")
    expected = uqlit.load("out").predict(uqlit.load_sample("test").text)
    assert read(name).epistemic.tolist() == pytest.approx(expected.epistemic)


def test_no_labels_and_a_task_file(run, here, model_folder, sample):
    sample[["text"]].to_csv("texts.csv", index=False)
    Path("task.toml").write_bytes(
        b'\xef\xbb\xbflabels = ["bad", "good"]\r\nprompts = ["{text}?", "{text}!"]\r\n'
    )
    Path("out/notes.txt").write_text("mine")
    status, out, _ = run(
        "distill", "texts.csv", "--task", "task.toml", "--model", model_folder, "--out", "out"
    )
    assert status == 0 and "agrees with its teacher" in out and "accuracy" not in out
    assert uqlit.load("out").classes == ["bad", "good"]
    assert Path("out/notes.txt").read_text() == "mine"


def test_paper_recipe_with_examples_and_no_test_file(run, here, model_folder):
    options = "--recipe paper --head softmax --shots 2 --max-rows 30 --epochs 1 --out new"
    status, out, _ = run(
        "distill", TRAIN, "--model", model_folder, "--backbone", model_folder, *options.split()
    )
    assert status == 0 and "from 24 texts" in out and "On 6 rows set aside" in out


FILES = {
    "good.csv": "text,label\nFine,positive\nBad,negative\n",
    "single.csv": "text,label\nFine,positive\nGood,Positive\n",
    "other.csv": "text,label\nFine,neutral\n",
    "numbers.csv": "text,label\nFine,1\nBad,0\n",
    "bare.csv": "text\nFine\nBad\n",
    "review.csv": "review,label\nFine,positive\n",
    "no-text.toml": 'labels = ["negative", "positive"]\nprompts = ["Is it good?"]',
    "typo.toml": 'labels = ["negative", "positive"]\nprompt = ["{text}"]',
    "broken.toml": "labels = [negative",
    "newer.toml": 'format = 2\nlabels = ["a", "b"]',
    "mine/thesis.txt": "years of work",
}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("distill gone.csv --out out", "Cannot read gone.csv"),
        ("distill review.csv --out out", "no column 'text' (found: 'review', 'label')"),
        ("distill good.csv --label-column stars --out out", "no column 'stars'"),
        ("distill single.csv --out out", "single class"),
        ("distill numbers.csv --out out", "are numbers"),
        ("distill bare.csv --out out", "no labels"),
        ("distill good.csv --test other.csv --out out", "other.csv: Unknown label 'neutral' in row 1"),
        ("distill good.csv --test bare.csv --out out", "no column 'label'"),
        ("distill good.csv --task no-text.toml --out out", "must contain {text}"),
        ("distill good.csv --task typo.toml --out out", "unknown key 'prompt'"),
        ("distill good.csv --task broken.toml --out out", "not valid TOML"),
        ("distill good.csv --task newer.toml --out out", "Upgrade uqlit"),
        ("distill good.csv --model ./no/such/model --out out", "Cannot load the model './no/such/model'"),
        ("distill good.csv --model mine --out out", "Cannot load the model 'mine'"),
        ("distill good.csv --device abacus --out out", "'abacus' is not available"),
        ("distill good.csv --head sigmoid --out out", "sigmoid"),
        ("distill good.csv --out mine", "not a uqlit output"),
        ("distill good.csv --out good.csv/student", "not a writable folder"),
        ("distill good.csv", "--out"),
        ("predict mine good.csv", "No student in mine"),
        ("predict out review.csv --out good.csv", "no column 'text'"),
        ("predict out good.csv --out p.docx", "choose from .csv"),
        ("evaluate out other.csv", "Unknown label 'neutral'"),
    ],
)
def test_a_mistake_is_one_line_and_damages_nothing(command, message, run, here):
    Path("mine").mkdir()
    for name, text in FILES.items():
        Path(name).write_text(text)
    before = contents(here)
    status, out, err = run(*command.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert contents(here) == before


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("uqlit.json", lambda data: data[:50], "is damaged"),
        ("uqlit.json", lambda data: data.replace(b'"format": ', b'"format": 9', 1), "Upgrade uqlit"),
        ("uqlit.json", lambda data: data.replace(b'"base"', b'"bass"'), "lacks 'base'"),
        ("head.safetensors", lambda data: data[:50], "Cannot load the student"),
        (
            "adapter/adapter_model.safetensors",
            lambda data: data.replace(b"q_proj", b"x_proj"),
            "does not match",
        ),
    ],
)
def test_a_damaged_student_is_named(name, damage, message, run, here):
    path = Path("out", name)
    path.write_bytes(damage(path.read_bytes()))
    status, _, err = run("predict", "out", TEST)
    assert status == 2 and message in err.splitlines()[-1]


def test_a_student_loads_from_the_hub_as_from_a_folder(run, trained, monkeypatch):
    def download(repo, revision):
        if (repo, revision) != ("some/student", "v1"):
            raise OSError("There is no such repository.")
        return trained

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert run("predict", "some/student@v1", TEST)[:2] == run("predict", trained, TEST)[:2]
    status, _, err = run("evaluate", "some/other", TEST)
    assert status == 2 and "no such repository" in err
