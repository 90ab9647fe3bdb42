"""Prediction sets against MAPIE's, and both rules from the command line."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mapie.classification import SplitConformalClassifier
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression

import uqlit
from test_teachers import reviews


@pytest.mark.parametrize("coverage", [0.8, 0.9, 0.95])
def test_sets_match_mapie(coverage):
    x, y = make_classification(1200, n_informative=6, n_classes=4, random_state=0)
    model = LogisticRegression().fit(x[:300], y[:300])
    classes = list("abcd")
    texts = list(map(str, range(199)))
    held = uqlit.ArrayTeacher(texts, model.predict_proba(x[300:499])[:, None], classes).predict(texts)
    ours = uqlit.choose_sets(held, y[300:499], coverage).sets(model.predict_proba(x[499:]), classes)
    theirs = SplitConformalClassifier(model, coverage, "lac", prefit=True).conformalize(
        x[300:499], y[300:499]
    )
    expected = theirs.predict_set(x[499:])[1][:, :, 0]
    assert [sorted(labels) for labels in ours] == [np.array(classes)[row].tolist() for row in expected]


def test_rows_without_a_score_or_a_verdict_are_left_out_and_never_accepted():
    threshold = uqlit.choose_threshold([0.0] * 59 + [np.nan, 0.9], ["Yes"] * 59 + [False, None])
    assert (threshold.rows, threshold.accepts([0.0, np.nan]).tolist()) == (59, [True, False])
    with pytest.warns(UserWarning, match="Nothing is accepted"):
        assert not uqlit.choose_threshold(np.ones(100), [True, False] * 50).accepts([1.0]).any()
    with pytest.raises(uqlit.InputError, match="Row 2 says 'maybe'"):
        uqlit.choose_threshold([1, 1], [True, "maybe"])


@pytest.fixture
def here(tmp_path, monkeypatch, sample):
    monkeypatch.chdir(tmp_path)
    rows = pd.DataFrame(dict(zip(["text", "label"], reviews(320)))).drop_duplicates("text")
    rows.head(300).to_csv("train.csv", index=False)
    pd.DataFrame({"text": [*sample.text, "<script>alert(1)</script>"]}).to_csv("other.csv", index=False)
    Path("other.toml").write_text('labels = ["sport", "food", "work"]')


def test_distill_with_guarantees_unfamiliar_text_and_a_report(run, here, model_folder):
    flags = "--max-error 0.1 --coverage 0.9 --ood other.csv --ood-task other.toml --epochs 1 --out out"
    status, out, _ = run("distill", "train.csv", "--model", model_folder, "--encoder", "none", *flags.split())
    assert status == 0
    assert "from 80 texts" in out
    assert "Another 200 labelled rows" in out
    assert "90% of the time" in out

    stored = json.loads(Path("out/metrics.json").read_text())
    assert stored["threshold"]["rows"] == 200
    assert stored["threshold"]["accepted"] > 100
    assert stored["baseline"]["accuracy"] > 0.9
    assert list(stored["ood"]) == ["same prompt", "change of task"]
    assert stored["ood"]["same prompt"]["epistemic"]["auroc"] > 0.8

    page = Path("out/report.html").read_text()
    assert page.count("<svg") == 7 and "<script" not in page and not re.search(r"(src|href)=|url\(http", page)
    assert all(
        title in page
        for title in ["Scores", "Decisions", "Prompt weights", "Speed", "least certain", "baseline"]
    )

    Path("new.csv").write_text("id,text\n1,love great best happy love\n2,\n")
    table = pd.read_csv(io.StringIO(run("predict", "out", "new.csv")[1]), keep_default_na=False)
    assert table[["accept", "label_set"]].to_numpy().tolist() == [[True, "positive"], [False, ""]]
    scores = json.loads(run("evaluate", "out", "train.csv", "--ood", "other.csv", "--json")[1])
    assert scores["threshold"]["test"]["rows"] == 300 and list(scores["ood"]) == ["same prompt"]
    assert uqlit.load("out").predict(["love"], uqlit.Task(["a", "b"])).accept is None


@pytest.mark.parametrize("teacher", ["laplace", "adapters"])
def test_other_teachers_and_an_encoder_from_the_command_line(teacher, run, here, model_folder, encoder):
    flags = ["--teacher", teacher, "--backbone", encoder, "--max-rows", 30, "--epochs", 1, "--out", "out"]
    assert run("distill", "train.csv", "--model", model_folder, *flags)[0] == 0
    assert uqlit.load("out").predict(["love great best happy"]).predicted == ["positive"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--max-error 0.01", "at least 299 accepted rows"),
        ("--max-error 5", "write 0.05"),
        ("--max-error 0.05 --held-out 58", "at least 59"),
        ("--max-error 0.05 --held-out 301", "there are 300"),
        ("--coverage 0.999", "takes 999"),
        ("--held-out 100", "is for --max-error"),
        ("--ood gone.csv", "Cannot read gone.csv"),
        ("--ood-task other.toml", "Add --ood"),
        ("--teacher laplace --shots 2", "prompts teacher"),
        ("--shots 200", "labelled rows"),
    ],
)
def test_a_promise_that_cannot_be_kept_is_refused_before_a_model_loads(flags, words, run, here):
    status, out, err = run("distill", "train.csv", "--model", "./none", "--out", "out", *flags.split())
    assert (status, out, err.count("\n")) == (2, "", 1) and words in err


def test_a_threshold_for_trust(run, here, model_folder):
    rows = [{"prompt": f"Why {n}?", "response": "So", "correct": True if n < 30 else None} for n in range(33)]
    Path("in.jsonl").write_text(
        "".join(json.dumps(row) + "\n" for row in [*rows, {"prompt": "Who?", "response": ""}])
    )
    flags = "--judge exact --max-new-tokens 2 --positions 0".split()
    command = ["trust", "in.jsonl", "--model", model_folder, *flags]
    status, _, err = run(*command, "--max-error", 0.1, "--out", "s.jsonl")
    assert status == 0 and "30 of 30 held-out rows" in err and len(uqlit.TrustScores.load("s.jsonl")) == 34
    assert pd.read_json("s.jsonl", lines=True).accept.tolist() == [True] * 33 + [False]
    assert "at least 59" in run(*command, "--max-error", 0.05)[2]
    assert "no column 'ok'" in run(*command, "--max-error", 0.1, "--correct-column", "ok")[2]
