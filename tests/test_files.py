"""Saving without loss, and the benchmark data sets."""

import io
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import uqlit
from uqlit.core.storage import write_json
from uqlit.data import datasets as benchmarks
from uqlit.students.folder import MANIFEST, new_folder, read_manifest


def save(folder, run):
    with new_folder(folder) as draft:
        write_json(draft / MANIFEST, {"run": run})


def test_an_interrupted_swap_puts_the_old_folder_back(tmp_path, monkeypatch):
    save(tmp_path / "out", 1)
    rename = Path.rename

    def interrupt(source, target):
        if source.parent != tmp_path:  # the draft
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupt)
    with pytest.raises(KeyboardInterrupt):
        save(tmp_path / "out", 2)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert read_manifest(tmp_path / "out") == {"run": 1}


def test_a_kill_between_the_renames_loses_nothing(tmp_path):
    save(tmp_path / "out", 1)
    (tmp_path / "out").rename(tmp_path / ".out.previous")
    assert read_manifest(tmp_path / "out") == {"run": 1}


def test_benchmarks_come_from_uqlit_data(tmp_path, monkeypatch):
    (tmp_path / "sst2").mkdir()
    (tmp_path / "sst2" / "test.csv").write_text("text,label\nnull,negative\n")
    monkeypatch.setenv("UQLIT_DATA", str(tmp_path))
    assert uqlit.load_benchmark("sst2", "test").to_numpy().tolist() == [["null", "negative"]]


MATH = {"problem": "p", "solution": r"\boxed{2}"}
HUB = {
    ("stanfordnlp/sst2", "validation"): {"sentence": "fine ", "label": 1},
    ("fancyzhx/amazon_polarity", "test"): {"title": "Bad", "content": "Very", "label": 0},
    ("community-datasets/yahoo_answers_topics", "test"): {
        "question_title": "Who?",
        "question_content": "",
        "topic": 5,
    },
    ("allenai/sciq", "test"): {"question": "Why?", "correct_answer": "heat"},
    ("HuggingFaceH4/MATH-500", "test"): {**MATH, "level": 3, "subject": "Algebra", "answer": "2"},
    ("EleutherAI/hendrycks_math", "train"): {**MATH, "level": "Level 3", "type": "Algebra"},
}


def download(url):
    if url.endswith(".csv"):
        return io.BytesIO(b"A cat.,A dog.,1.5\n")
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("Youtube01-Psy.csv", "CONTENT,CLASS\nBuy,1\nBuy ,1\n")
    return data


@pytest.mark.parametrize(
    ("name", "split", "row"),
    [
        ("sst2", "test", ["fine", "positive"]),
        ("amazon", "test", ["Bad: Very", "negative"]),
        ("yahoo", "test", ["Who?", "Sports"]),
        ("youtube", "test", ["Buy", "spam"]),
        ("sciq", "test", ["Why?", "heat"]),
        ("math", "test", ["p", 3, "Algebra", r"\boxed{2}", "2"]),
        ("math", "train", ["p", 3, "Algebra", r"\boxed{2}", "2"]),
        ("stsb", "dev", ["A cat.", "A dog.", 1.5]),
    ],
)
def test_public_sources_get_the_common_columns(name, split, row, monkeypatch):
    monkeypatch.delenv("UQLIT_DATA", raising=False)
    monkeypatch.setattr(benchmarks, "_hub", lambda name, split, config=None: pd.DataFrame([HUB[name, split]]))
    monkeypatch.setattr(benchmarks, "_download", download)
    assert uqlit.load_benchmark(name, split).iloc[0].tolist() == row
