"""The reproductions: their verdicts from the stored results, and their experiments at the smoke scale."""

import json
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import uqlit
from conftest import give_memory_back
from uqlit.papers import figures
from uqlit.papers.pieces import Experiment

ROOT = Path(__file__).parent.parent
PAPERS = ROOT / "nbs/papers"
TIMING = "distillation/5_inference_time"
PREDICTOR = "trust/4_predictor"

# For each page: how many claims held, were too close to call, and did not hold; and one verdict in full.
VERDICTS = {
    "distillation/1_students": ((14, 13, 0), "held: -0.114 (-0.144 to -0.077)"),
    "distillation/2_other_data": ((15, 3, 12), "held: 0.232 (0.203 to 0.260)"),
    "distillation/3_prompt_choice": ((3, 3, 0), "too close to call: 0.032 (0.010 to 0.056)"),
    "distillation/4_fixed_evidence": ((3, 1, 1), "did not hold: 0.046 (0.030 to 0.066)"),
    "distillation/5_inference_time": ((4, 0, 0), "held"),
    "trust/1_mixing": ((5, 2, 0), "held: 0.974 (0.931 to 0.983)"),
    "trust/2_difficulty": ((0, 7, 0), "too close to call: -0.170 (-0.349 to 0.014)"),
    "trust/3_temperatures": ((1, 2, 0), "too close to call: -0.016 (-0.077 to 0.045)"),
    "trust/4_predictor": ((2, 1, 0), "held: 0.118 (0.062 to 0.172)"),
}
# At the smoke scale: the number of pieces, the number of rows, and the mean probability of the label.
SMOKE_CLASSIFIERS = {
    "distillation/1_students": (14, 168, 0.573),
    "distillation/2_other_data": (8, 96, 0.577),
    "distillation/3_prompt_choice": (9, 108, 0.567),
    "distillation/4_fixed_evidence": (4, 88, 0.596),
}
# At the smoke scale: the number of pieces, and the number of questions.
SMOKE_TRUST = {
    "trust/1_mixing": (2, 4),
    "trust/2_difficulty": (2, 10),
    "trust/3_temperatures": (6, 10),
}


@pytest.fixture(autouse=True)
def unchanged_display(monkeypatch):
    monkeypatch.setattr(figures, "set_up_display", lambda: None)


@pytest.fixture(scope="module")
def notebooks_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project") / "nbs"
    folder.mkdir()
    return folder


@pytest.fixture
def smoke_scale(notebooks_folder, monkeypatch):
    monkeypatch.chdir(notebooks_folder)
    monkeypatch.setenv("UQLIT_SCALE", "smoke")


def run_page(page, slow):
    "Run the page's code, with or without its slow cells, and return the names that it defines."
    names = {}
    for cell in json.loads((PAPERS / f"{page}.ipynb").read_text("utf-8"))["cells"]:
        source = "".join(cell["source"])
        if cell["cell_type"] == "code" and (slow or "#| slow" not in source):
            exec(source, names)
    return names


def flatten(verdicts):
    "The texts in a dictionary, or in a dictionary of dictionaries."
    if isinstance(verdicts, str):
        return [verdicts]
    return [text for entry in verdicts.values() for text in flatten(entry)]


def compute_and_redraw(page, pieces, monkeypatch):
    "The rows that a page stores. They hold no text, and a second run needs no model."
    give_memory_back()  # the models of the page before
    experiment = run_page(page, slow=True)["experiment"]
    rows = experiment.rows()
    assert len(experiment.notes()) == len(experiment.pieces) == pieces
    assert rows.hash.str.fullmatch("[0-9a-f]{12}").all()
    assert not {"text", "problem", "prompt_text", "response"} & set(rows)

    monkeypatch.setattr(uqlit, "load_model", None)
    redrawn = run_page(page, slow=True)["experiment"].rows()
    pd.testing.assert_frame_equal(redrawn, rows)
    return rows


def test_every_page_is_tested():
    pages = {f"{path.parent.name}/{path.stem}": path.read_text("utf-8") for path in PAPERS.glob("*/*.ipynb")}
    assert set(pages) == set(VERDICTS)
    experiments = {page for page, text in pages.items() if "Experiment(" in text}
    assert experiments == {*SMOKE_CLASSIFIERS, *SMOKE_TRUST, TIMING, PREDICTOR}
    for page, text in pages.items():
        assert f"`make papers NB={page} AFRESH=1`" in text


@pytest.mark.parametrize("page", VERDICTS)
def test_the_stored_results_give_the_published_verdicts(page, monkeypatch):
    monkeypatch.chdir(PAPERS)
    monkeypatch.setenv("UQLIT_SCALE", "cpu")
    verdicts = flatten(run_page(page, slow=False)["verdicts"])

    counts, example = VERDICTS[page]
    outcomes = Counter(verdict.partition(":")[0] for verdict in verdicts)
    assert (outcomes["held"], outcomes["too close to call"], outcomes["did not hold"]) == counts
    assert example in verdicts


@pytest.mark.slow
@pytest.mark.parametrize("page", SMOKE_CLASSIFIERS)
def test_a_distillation_page_computes_and_redraws(page, smoke_scale, monkeypatch):
    pieces, row_count, mean_p_label = SMOKE_CLASSIFIERS[page]
    rows = compute_and_redraw(page, pieces, monkeypatch)
    assert len(rows) == row_count
    assert rows.p_label.mean() == pytest.approx(mean_p_label, abs=0.02)

    # With two classes, the label's probability decides the other columns.
    p = rows.p_label
    np.testing.assert_allclose(rows.confidence, np.where(rows.right, p, 1 - p), atol=1e-3)
    np.testing.assert_allclose(rows.brier, (1 - p) ** 2, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("page", SMOKE_TRUST)
def test_a_trust_page_computes_and_redraws(page, smoke_scale, monkeypatch):
    pieces, questions = SMOKE_TRUST[page]
    rows = compute_and_redraw(page, pieces, monkeypatch)
    assert rows.hash.nunique() == questions
    assert set(rows.position) == {0, 2}
    assert rows.trust.between(0, 1).all()
    assert rows.trust.nunique() > 1

    # The baselines and the predictor are stored at temperature 1 only.
    if "temperature" in rows:
        assert (rows.msp.notna() == (rows.temperature == 1)).all()
        rows = rows[rows.temperature == 1]
    assert rows.predicted.between(0, 1).all()
    assert (rows.semantic_entropy.notna() == (rows.position == 0)).all()
    np.testing.assert_allclose(rows.msp_squared, rows.msp**2, atol=1e-3)
    np.testing.assert_allclose(rows.msp_minus_entropy, rows.msp - rows.entropy, atol=1e-2)


@pytest.mark.slow
def test_the_predictor_page_computes_and_redraws(smoke_scale, monkeypatch):
    rows = compute_and_redraw(PREDICTOR, 2, monkeypatch)
    assert rows.hash.nunique() == 3
    assert set(rows.position) == {0, 2, 4, 6}
    assert rows[["trust", "predicted", "position_only"]].stack().between(0, 1).all()
    assert (rows.groupby("position").position_only.nunique() == 1).all()


def test_running_afresh_replaces_one_experiment_and_keeps_the_others(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(name, value):
        experiment = Experiment(name, "cpu", lambda seed: pd.DataFrame({"value": [value]}), [{"seed": 0}])
        experiment.run()
        return experiment

    first, second = run("first", 1), run("second", 1)
    assert run("first", 2).rows().value.item() == 1
    monkeypatch.setenv("UQLIT_AFRESH", "1")
    run("first", 2)
    assert (first.rows().value.item(), second.rows().value.item()) == (2, 1)


def test_the_command_on_a_page_computes_it_from_an_empty_results_folder(tmp_path):
    page = tmp_path / "nbs" / "papers" / f"{TIMING}.ipynb"
    page.parent.mkdir(parents=True)
    shutil.copy(PAPERS / f"{TIMING}.ipynb", page)
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)

    command = re.search(r"`(make papers NB=.*?)`", page.read_text("utf-8"))[1]
    # The copy uses the tools and the package that are running this test.
    already_made = ["-o", ".venv/.dev", "MAKE=make -o export", f"BIN={Path(sys.executable).parent}"]
    subprocess.run([*command.split(), "SCALE=smoke", *already_made], cwd=tmp_path, check=True)

    pieces = sorted((tmp_path / "nbs" / "results").rglob("*.csv"))
    assert [path.relative_to(tmp_path).as_posix() for path in pieces] == [
        "nbs/results/smoke/timing/amazon.csv",
        "nbs/results/smoke/timing/youtube.csv",
    ]
    seconds = pd.concat(pd.read_csv(path, skiprows=1) for path in pieces).mean()
    assert seconds["authors' teacher"] > seconds["student"]
    assert "Scale smoke: 2 of 2 pieces are stored" in page.read_text("utf-8")
