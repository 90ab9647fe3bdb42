"""The teachers of `uqlit distill`, rows out of scope, and `uqlit calibrate`, on tiny models."""

import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import uqlit
from test_teachers import reviews
from uqlit.cli import main
from uqlit.commands import teaching
from uqlit.models.loading import ModelFactory


def write_rows(path, count, seed, outside=0):
    texts, labels = reviews(count, seed)
    strange = [f"{n}#{n * 7919}^@ ~{n}" for n in range(100 * seed, 100 * seed + outside)]
    pd.DataFrame({"text": texts + strange, "label": labels + ["none"] * outside}).to_csv(path, index=False)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(scope="module", autouse=True)
def no_charts():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("vl_convert.vegalite_to_svg", lambda *_, **__: "<svg/>")
        yield


@pytest.fixture(scope="module")
def made(tmp_path_factory, encoder):
    folder = tmp_path_factory.mktemp("made")
    write_rows(folder / "train.csv", 240, seed=0, outside=30)
    write_rows(folder / "new.csv", 120, seed=1, outside=30)
    write_rows(folder / "few.csv", 24, seed=2)
    flags = f"--teacher embeddings --encoder {encoder} --oos-label none --max-error 0.2 --coverage 0.8"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ModelFactory, "load", lambda *_: pytest.fail("A language model was loaded."))
        assert main(["distill", f"{folder}/train.csv", "--out", f"{folder}/out", *flags.split()]) == 0
    return folder


@pytest.fixture
def here(made, tmp_path, monkeypatch):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_rows_out_of_scope_are_no_class_and_are_counted(here):
    assert uqlit.load("out").classes == ["negative", "positive"]
    metrics = json.loads(Path("out/metrics.json").read_text())
    division = pd.DataFrame(metrics["division"])
    assert metrics["threshold"]["rows"] == division["held out"].sum()
    assert metrics["set_rule"]["rows"] == division["held out"].iloc[:2].sum() < division["held out"].sum()
    assert [each["rows"] for each in metrics["per_class"]] == division.test.iloc[:2].tolist()
    assert metrics["unfamiliar"]["out_of_scope"]["rows"] == 30 - division["held out"]["(out of scope)"]


def test_evaluate_counts_an_accepted_row_out_of_scope_as_an_error(run, here):
    assert "--oos-label" in run("evaluate", "out", "new.csv")[2]
    rows = pd.read_csv("new.csv")
    rows.loc[:59, "label"] = "none"
    rows.to_csv("marked.csv", index=False)
    table = pd.read_csv(io.StringIO(run("predict", "out", "marked.csv")[1]))
    scores = json.loads(run("evaluate", "out", "marked.csv", "--oos-label", "None", "--json")[1])
    assert scores["rows"] == 60
    assert (
        scores["threshold"]["test"]["errors"] == (table.accept & (table.label != table.prediction)).sum() > 9
    )
    assert scores["unfamiliar"]["out_of_scope"]["flagged"] == table.unfamiliar[table.label == "none"].sum()
    rows.tail(30).to_csv("outside.csv", index=False)
    assert "30 are out of scope" in run("evaluate", "out", "outside.csv", "--oos-label", "none")[1]
    assert "was trained on" in run("evaluate", "out", "train.csv", "--oos-label", "none")[2]


def test_predict_flags_unfamiliar_rows_last_and_warns_of_many(run, here):
    rows = pd.read_csv("new.csv")
    rows.head(120).to_csv("usual.csv", index=False)
    rows.tail(30).to_csv("strange.csv", index=False)
    assert "unfamiliar" not in run("predict", "out", "usual.csv")[2]
    _, out, err = run("predict", "out", "strange.csv")
    table = pd.read_csv(io.StringIO(out))
    assert list(table)[-3:] == ["accept", "label_set", "unfamiliar"]
    assert (
        f"warning: {table.unfamiliar.sum()} of 30 texts" in err and not table.accept[table.unfamiliar].any()
    )


def test_calibrate_changes_the_rules_and_nothing_else(run, here):
    Path("out/notes.txt").write_text("mine")
    old, before = uqlit.load("out"), contents("out")
    status, out, _ = run("calibrate", "out", "new.csv", "--oos-label", "none", "--max-error", 0.3)
    new, after = uqlit.load("out"), contents("out")
    assert status == 0 and f"{new.threshold}\nBefore: {old.threshold}" in out
    assert (new.threshold.max_error, new.threshold.rows, new.set_rule) == (0.3, 150, old.set_rule)
    assert (new.predict(["love", "hate"]).probs == old.predict(["love", "hate"]).probs).all()
    changed = {path.name for path in before if before[path] != after[path]}
    assert not changed & {"head.safetensors", "model.safetensors", "report.html", "seen.json", "notes.txt"}
    assert json.loads(after[Path("out/metrics.json")])["threshold"]["max_error"] == 0.3


def test_calibrate_renews_the_promises_on_rows_that_were_not_trained_on(run, here):
    before = contents("out")
    _, _, err = run("calibrate", "out", "train.csv", "--oos-label", "none", "--out", "copy")
    trained = sum(json.loads(Path("out/metrics.json").read_text())["division"]["train"].values())
    new = uqlit.load("copy")
    assert f"trained on {trained} rows" in err and contents("out") == before
    assert (new.threshold.max_error, new.threshold.rows, new.set_rule.coverage) == (0.2, 270 - trained, 0.8)
    Path("copy/seen.json").unlink()
    assert "no record of its training texts" in run("calibrate", "copy", "few.csv")[2]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("calibrate out new.csv", "Unknown label 'none'"),
        ("calibrate out few.csv --max-error 0.01", "at least 299"),
        ("calibrate out few.csv --coverage 0.99", "takes 99"),
        ("calibrate out few.csv --max-error 0", "between 0 and 1"),
        ("calibrate out few.csv --oos-label positive", "is one of the classes"),
        ("calibrate checker few.csv", "distill-check --max-error"),
        ("distill few.csv --out new --cache new/cache", "is inside new"),
        ("distill few.csv --out new --class-shares neutral=0.5", "'neutral', which is no class"),
        ("distill few.csv --out new --class-shares 0.5", "Cannot read --class-shares"),
        ("distill few.csv --out new --class-shares positive=0.1 --recipe paper", "default recipe"),
        ("distill few.csv --out new --teacher embeddings --shots 2", "prompts teacher"),
        ("distill few.csv --out new --teacher embeddings --encoder none", "needs an encoder"),
        ("distill few.csv --out new --teacher embeddings --encoder ./gone", "'./gone'"),
    ],
)
def test_a_mistake_is_one_line_and_changes_nothing(command, message, run, here):
    Path("checker").mkdir()
    Path("checker/uqlit.json").write_text('{"kind": "check-reader"}')
    before = contents(here)
    status, out, err = run(*command.split())
    assert (status, out, err.count("\n")) == (2, "", 1) and message in err
    assert contents(here) == before


def test_the_working_folder_is_not_replaced(run, here, monkeypatch):
    Path("empty").mkdir()
    monkeypatch.chdir("empty")
    assert "you are in it" in run("distill", "../few.csv", "--out", ".")[2]
    monkeypatch.chdir("../out")
    assert "you are in it" in run("calibrate", ".", "../few.csv")[2]


@pytest.mark.parametrize(
    ("command", "step"),
    [
        ("distill few.csv --out out --teacher embeddings --encoder {} --coverage 0.8", "uqlit.choose_sets"),
        (
            "distill few.csv --out out --teacher embeddings --encoder {}",
            "uqlit.commands.distill.write_metrics",
        ),
        ("calibrate out few.csv", "shutil.copyfile"),
    ],
)
def test_an_interruption_leaves_the_earlier_student(command, step, run, here, encoder, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    before = contents(here)
    monkeypatch.setattr(step, interrupt)
    assert run(*command.format(encoder).split())[0] == 130
    assert contents(here) == before


def test_embeddings_learn_from_no_labels(run, here, encoder):
    pd.read_csv("few.csv")[["text"]].to_csv("texts.csv", index=False)
    Path("task.toml").write_text('labels = ["bad", "good"]')
    flags = f"--task task.toml --teacher embeddings --encoder {encoder} --class-shares bad=0.3 --out new"
    status, out, err = run("distill", "texts.csv", *flags.split())
    assert status == 0 and "0 of them labelled" in out and "(no label)" in err
    assert not uqlit.load("new").body.prompted


@pytest.mark.parametrize(
    ("flags", "default_encoder", "teacher", "warned"),
    [
        ("", True, "BlendedEnsemble", False),
        ("", False, "PromptEnsemble", True),
        ("--encoder none", True, "PromptEnsemble", False),
        ("--recipe paper", True, "PromptEnsemble", False),
    ],
)
def test_the_default_blends_if_it_can(
    flags, default_encoder, teacher, warned, run, here, model_folder, encoder, monkeypatch
):
    monkeypatch.setattr(teaching, "DEFAULT_ENCODER", str(encoder) if default_encoder else "./gone")
    command = f"distill few.csv --model {model_folder} --epochs 0 --max-rows 12 --out new {flags}"
    status, out, err = run(*command.split())
    assert status == 0 and f"Teacher: {teacher} " in out
    assert ("prompts alone" in err, err.count("./gone") > 0) == (warned, warned)
    assert "will take" not in err


def test_long_work_is_announced_before_it_starts(run, here, model_folder, monkeypatch):
    def stop(*_):
        raise uqlit.InputError("The work began.")

    monkeypatch.setattr(uqlit.PromptEnsemble, "seconds_per_text", lambda *_: 600)
    monkeypatch.setattr(uqlit.PromptEnsemble, "fit", stop)
    err = run("distill", "few.csv", "--model", model_folder, "--encoder", "none", "--out", "new")[2]
    assert "negative" in err and "4 hours for the teacher" in err and "--teacher embeddings" in err
