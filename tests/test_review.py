"""`uqlit.review` and its command, on made-up embeddings: a text's first word says where it lies."""

import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import uqlit
from uqlit.evaluation import review as reviewing
from uqlit.evaluation.covering import best_cover

TOPICS = ["cats", "dogs", "fish"]
TEXTS = [f"{TOPICS[row % 3]} number {row}" for row in range(60)]
LABELS = [text.split()[0] for text in TEXTS]


def embed(texts):
    vectors = np.zeros((len(texts), 24))
    for vector, text in zip(vectors, texts):
        vector += np.random.default_rng(zlib.crc32(text.encode())).normal(0, 0.08, 24)
        vector[:3] += [text.lower().startswith(topic) for topic in TOPICS]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.fixture
def made_up(monkeypatch, tmp_path):
    monkeypatch.setattr(reviewing, "load_embedder", lambda encoder, device: embed)
    monkeypatch.chdir(tmp_path)


def test_a_wrong_label_is_found_however_many_copies_vouch_for_it(made_up):
    found = uqlit.review(["", *TEXTS, *["cats purr"] * 30], ["dogs", *LABELS, *["fish"] * 30])
    assert found.suspects.index.tolist() == list(range(61, 91))
    assert set(found.suspects.suggestion) == {"cats"} and found.batch.empty


def test_copies_that_disagree_come_first(made_up):
    texts = ["cats purr", *TEXTS, "Who knows", "who knows?", "who  knows", "fish swim", "Fish swim!"]
    found = uqlit.review(texts, ["dogs", *LABELS, "cats", "dogs", "dogs", "cats", "fish"])
    assert list(found.suspects.suggestion.items()) == [(61, "dogs"), (64, "fish"), (0, "cats")]
    assert found.suspects.reason.str.contains("a copy").tolist() == [True, True, False]


def test_the_batch_starts_with_what_has_no_label_and_repeats_nothing(made_up):
    texts = [*TEXTS, *map(str.upper, TEXTS), None]
    labels = [label if row < 30 and label != "fish" else None for row, label in enumerate(LABELS)]
    found = uqlit.review(texts, labels + [None] * 61, batch=1000)
    assert found.batch.text.iloc[0].startswith("fish")
    assert sorted(found.batch.index) == [row for row in range(60) if labels[row] is None]
    assert found.to_frame().review.value_counts().to_dict() == {"label": 40}


@pytest.mark.parametrize("labels", [None, ["cats"] + [None] * 59, ["none"] + [""] * 59])
def test_without_two_classes_there_is_still_a_batch(made_up, labels):
    found = uqlit.review(TEXTS, labels, batch=3, out_of_scope="None")
    assert {"dogs", "fish"} <= {text.split()[0] for text in found.batch.text}
    assert "No label was checked" in repr(found) and len(found.to_frame()) == 60


def test_codes_as_labels_and_a_class_of_one_row(made_up):
    codes = pd.Series([TOPICS.index(label) for label in LABELS] + [7, None], index=range(100, 162))
    codes[100] = 1
    found = uqlit.review([*TEXTS, "birds sing", "birds fly"], codes)
    assert found.suspects[["label", "suggestion"]].to_numpy().tolist() == [["1", "0"]]
    assert found.batch.index.tolist() == [61]


def test_the_heap_chooses_what_the_plain_greedy_rule_does():
    pool, labelled = embed(TEXTS[3:]), embed(TEXTS[:2])
    covered = (pool @ labelled.T).max(1).clip(0)
    for row in best_cover(pool, labelled, 10):
        gains = np.maximum(pool @ pool.T - covered, 0).sum(1)
        assert gains[row] == pytest.approx(gains.max(), abs=1e-5)
        covered = np.maximum(covered, pool @ pool[row])


@pytest.mark.parametrize(
    "texts, options, message",
    [
        (["", None], {}, "nothing to review"),
        ("one text", {}, "must be a list"),
        (TEXTS, {"labels": ["cats"]}, "1 labels for 60 texts"),
        (TEXTS, {"batch": -1}, "batch must be a whole number"),
    ],
)
def test_bad_input_is_refused_before_the_encoder_loads(texts, options, message):
    with pytest.raises(uqlit.InputError, match=message):
        uqlit.review(texts, encoder="missing", **options)


def test_a_real_encoder_runs_and_a_language_model_is_refused(encoder, model_folder):
    assert len(uqlit.review(TEXTS[:6], batch=2, encoder=encoder).batch) == 2
    with pytest.raises(uqlit.InputError, match="not an encoder"):
        uqlit.review(TEXTS, encoder=model_folder)


@pytest.mark.parametrize("out", ["marked.csv", "marked.parquet", "marked.xlsx", "marked.jsonl"])
def test_the_command_marks_a_file_and_reads_its_own_output(made_up, run, out):
    texts = ["cats \x1b[2J", "a joke", *TEXTS]
    pd.DataFrame({"body": texts, "label": ["dogs", "none", *LABELS[:50], *[""] * 10]}).to_csv("in.csv")
    flags = ["--text-column", "body", "--oos-label", "none", "--batch", 4]
    status, printed, warned = run("review", "in.csv", "--out", out, *flags)
    assert status == 0 and not warned
    assert "1 of 51" in printed and "1  cats \\x1b[2J" in printed and "dogs → cats?" in printed

    assert run("review", out, "--out", "again.csv", *flags)[0] == 0
    table = pd.read_csv("again.csv", dtype=str, keep_default_na=False)
    assert list(table)[1:] == ["body", "label", "review", "review_rank", "suggestion"]
    assert table.iloc[0].tolist()[2:] == ["dogs", "check", "1", "cats"]
    assert sorted(table.review_rank[table.review == "label"]) == ["1", "2", "3", "4"]


def test_the_command_refuses_an_output_before_the_work(run, tmp_path):
    Path(tmp_path, "in.csv").write_text("text\nhello\n")
    status, _, error = run("review", tmp_path / "in.csv", "--out", tmp_path / "a.png", "--encoder", "missing")
    assert status == 2 and "a.png" in error
