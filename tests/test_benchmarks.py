"""The benchmarks: local copies, and our rows picked out of downloads from a mirror. All rows are model-written."""

import json
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest

import uqlit
from uqlit.data import datasets, sources

MATH = {"problem": "p", "solution": r"\boxed{2}"}
HUB = {
    ("stanfordnlp/sst2", "validation"): {"sentence": "fine ", "label": 1},
    ("allenai/sciq", "train+validation+test"): {"question": "Why?", "correct_answer": "heat"},
    ("HuggingFaceH4/MATH-500", "test"): {**MATH, "level": 3, "subject": "Algebra", "answer": "2"},
    ("EleutherAI/hendrycks_math", "train"): {**MATH, "level": "Level 3", "type": "Algebra"},
}
SYSTEMS = ("fid", "gpt35", "chatgpt", "gpt4")
REPLIES = {f"answer_{name}": name for name in SYSTEMS} | {f"judge_{name}": name != "fid" for name in SYSTEMS}
PARAGRAPH = {"context": "Ann sang.", "qas": [{"question": "Who?", "answers": [{"text": "Ann"}]}]}
REVIEWS = "dkivrak/Sentiment-Analysis-BERT-Based-Models/4ce61a33443f7750bd2905cc7525e7f775a0fbfe/data"
FILES = {
    "MarkTaylorTsai/machine_learning/44f862634469cb5a2bf21dd3e2a6846a20562f76/train.ft.txt": (
        "__label__2 Café: Good\u2028strong\n__label__1 Dull: Not ours\n"
    ),
    f"{REVIEWS}/amazon_train.csv": 'label,title,content\n0,None,"Bad, very"\n',
    f"{REVIEWS}/amazon_test.csv": "label,title,content\n1,Yes,Fine\n",
    "VoidWalker9000/text-classification-tfidf-bert/0b5674709ff1cc652f6b2efb3f33c693153ca83a/data"
    "/yahoo_answers.csv": "text,label,label_name\nWho won? ,5,Sports\n",
    "PhilipMay/stsb-multi-mt/30de0dec4ee199b7f42351d3f1a0b19592955385/data/stsb-en-dev.csv": "A,B,1.5\n",
    "clinc/oos-eval/828f809/data/data_full.json": {"oos_test": [["hm", "oos"]], "val": [["hi", "greet"]]},
    "brmson/dataset-factoid-webquestions/6688908/main/trainmodel.json": [{"qText": "why", "answers": ["x"]}],
    "wangcunxiang/QA-Eval/90007d3/EVOUNA/TQ.json": [
        {"question": "Q", "golden_answer": "a/b", "improper": False, **REPLIES}
    ],
    "google-deepmind/xquad/7d30520/xquad.en.json": {"data": [{"paragraphs": [PARAGRAPH]}]},
    "yuxiaw/Factcheck-GPT/a9e6a04/subtasks/subtask3_claim_evidence_stance.jsonl": (
        {"evidence": "It rained.", "claim": "It was dry.", "stance": "refute"}
    ),
}
TEXTS = ["text", "label"]
PROBLEMS = ["problem", "level", "subject", "solution", "answer"]
AMAZON = [["Yes: Fine", "positive"], ["Café: Good\u2028strong", "positive"], ["None: Bad, very", "negative"]]
OURS = {
    ("sst2", "test"): (TEXTS, [["fine", "positive"]]),
    ("amazon", "test"): (TEXTS, AMAZON),
    ("yahoo", "train"): (TEXTS, [["Who won?", "Sports"]]),
    ("youtube", "test"): (TEXTS, [["Nice", "not spam"], ["Buy", "spam"]]),
    ("clinc150", "dev"): (TEXTS, [["hi", "greet"]]),
    ("clinc150", "out_of_scope_test"): (["text"], [["hm"]]),
    ("sciq", "test"): (["prompt", "answer"], [["Why?", "heat"]]),
    ("webquestions", "train"): (["prompt", "answers"], [["why", ["x"]]]),
    ("evouna", "test"): (
        ["prompt", "answers", "system", "response", "correct"],
        [["Q", ["a", "b"], "gpt4", "gpt4", True], ["Q", ["a", "b"], "fid", "fid", False]],
    ),
    ("xquad", "test"): (["context", "prompt", "answers"], [["Ann sang.", "Who?", ["Ann"]]]),
    ("factcheck", "test"): (["context", "response", "stance"], [["It rained.", "It was dry.", "refute"]]),
    ("math", "test"): (PROBLEMS, [["p", 3, "Algebra", r"\boxed{2}", "2"]]),
    ("math", "train"): (PROBLEMS, [["p", 3, "Algebra", r"\boxed{2}", "2"]]),
    ("stsb", "dev"): (["first", "second", "similarity"], [["A", "B", 1.5]]),
}


@pytest.fixture
def pin(tmp_path, monkeypatch):
    "Serves the sources on loopback, and gives a function that stores the hashes of a split."
    for name, content in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    (tmp_path / "static/public/380").mkdir(parents=True)
    with zipfile.ZipFile(tmp_path / "static/public/380/youtube+spam+collection.zip", "w") as archive:
        archive.writestr("Youtube01-Psy.csv", "CONTENT,CLASS\nBuy,1\nBuy ,1\nNice,0\n")

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    for host in ("GITHUB", "UCI"):
        monkeypatch.setattr(sources, host, f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setattr(sources, "_hub", lambda name, split, config=None: pd.DataFrame([HUB[name, split]]))
    monkeypatch.setattr(datasets, "hashes_path", lambda: tmp_path / "hashes.npz")
    monkeypatch.delenv("UQLIT_DATA", raising=False)

    def store(name, split, columns, rows):
        table = pd.DataFrame(rows, columns=columns)
        np.savez(tmp_path / "hashes.npz", **{f"{name}-{split}": datasets.row_hashes(name, table)})
        return table

    yield store
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(("name", "split"), OURS)
def test_a_download_gives_our_rows_in_our_order(name, split, pin):
    ours = pin(name, split, *OURS[name, split])
    assert uqlit.load_benchmark(name, split).to_dict("records") == ours.to_dict("records")


def test_a_source_that_has_changed_says_how_many_rows_are_left(pin):
    pin("amazon", "test", TEXTS, [*AMAZON, ["Dull: Not ours", "positive"]])
    with pytest.warns(UserWarning, match="only 3 of the 4 test rows"):
        assert len(uqlit.load_benchmark("amazon", "test")) == 3
    pin("amazon", "test", TEXTS, [["Gone", "positive"]])
    with pytest.raises(uqlit.InputError, match="none of its rows"):
        uqlit.load_benchmark("amazon", "test")


def test_a_source_that_is_gone_is_named(pin):
    with pytest.raises(uqlit.InputError, match="Cannot download stsb.*404"):
        uqlit.load_benchmark("stsb", "test")


def test_benchmarks_come_from_uqlit_data(tmp_path, monkeypatch):
    (tmp_path / "sst2").mkdir()
    (tmp_path / "sst2" / "test.csv").write_text("text,label\nnull,negative\n")
    monkeypatch.setenv("UQLIT_DATA", str(tmp_path))
    assert uqlit.load_benchmark("sst2", "test").to_numpy().tolist() == [["null", "negative"]]
