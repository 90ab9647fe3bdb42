"""Every reproduction, at the smoke scale: first computed, and then redrawn without a model."""

import json
from pathlib import Path

import pandas as pd
import pytest

import uqlit

PAGES = sorted((Path(__file__).parent.parent / "nbs/papers").glob("*/[0-9]_*.ipynb"))


@pytest.fixture(scope="module")
def notebooks_folder(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("project") / "nbs").mkdir()
    return folder


def run_page(page):
    names = {}
    for cell in json.loads(page.read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]).replace('alt.renderers.enable("svg")', ""), names)
    return names


@pytest.mark.parametrize("page", [p for p in PAGES if "Experiment" in p.read_text()], ids=lambda p: p.stem)
def test_a_page_computes_and_redraws(page, notebooks_folder, monkeypatch):
    monkeypatch.chdir(notebooks_folder)
    monkeypatch.setenv("UQLIT_SCALE", "smoke")
    experiment = run_page(page)["experiment"]
    rows = experiment.rows()
    assert (
        len(experiment.notes()) == len(experiment.pieces) > 1
        and rows.hash.str.fullmatch("[0-9a-f]{12}").all()
    )
    assert not {"text", "problem", "prompt_text", "response"} & set(rows)
    monkeypatch.setattr(uqlit, "load_model", None)
    pd.testing.assert_frame_equal(run_page(page)["experiment"].rows(), rows)
