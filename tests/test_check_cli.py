"""`uqlit check`, `uqlit distill-check` and the checked file, on a tiny model and on loopback mocks."""

import json
import re
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyarrow.parquet import read_table
from sklearn.metrics import roc_auc_score

import uqlit
from providers import Provider, error
from uqlit.cli import main
from uqlit.commands import check as check_job
from uqlit.models.loading import ModelFactory

SCORES = ["response", "status", "confidence", "agreement", "trust", "logprob"]
DETAILS = ["support", "sentences", "token_entropy", "semantic_entropy", "samples", "finished", "uqlit"]
DARWIN = "It was Charles Darwin."
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Who?"}]
# A tiny model cannot know these, but its states tell the two responses apart.
JUDGED = [
    {"prompt": f"Was it good, {n}?", "response": "bad" if n % 3 == 0 else "good", "correct": n % 3 != 0}
    for n in range(120)
]


def write(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def read(name):
    if str(name).endswith(".parquet"):
        return read_table(name).to_pylist()
    return lines(Path(name).read_text())


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def column(rows, name):
    return [row[name] for row in rows]


def hosted(server):
    return ["--model", "openai:toy", "--base-url", server.url, "--judge", "exact"]


def without_logprobs(choice):
    choice["logprobs"] = None


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def server():
    with Provider() as running:
        yield running


@pytest.fixture(scope="module")
def made(tmp_path_factory, model_folder):
    """A checked file with verdicts, and its student."""
    folder = tmp_path_factory.mktemp("made")
    write(folder / "in.jsonl", JUDGED)
    check = ["check", folder / "in.jsonl", "--model", model_folder, "--samples", 0, "--max-new-tokens", 3]
    assert main(list(map(str, [*check, "--out", folder / "checked.jsonl"]))) == 0
    distill = ["distill-check", folder / "checked.jsonl", "--max-error", 0.2]
    assert main(list(map(str, [*distill, "--out", folder / "student"]))) == 0
    return folder


@pytest.fixture
def refusal(run, monkeypatch):
    """Run a command that must be refused in one line, before any model loads. Gives that line."""

    def call(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(ModelFactory, "load", lambda *_: pytest.fail("a model was loaded"))
            status, out, err = run(*arguments)
        assert (status, out, err.count("\n")) == (2, "", 1), err
        return err

    return call


def test_the_command_gives_the_scores_of_the_library_whatever_the_chunks(run, model_folder, monkeypatch):
    rows = [
        {"id": 1, "prompt": "Who?"},
        {"id": 2, "prompt": CHAT, "response": "Me."},
        {"id": 3, "prompt": "Who?"},
    ]
    write("in.jsonl", rows)
    monkeypatch.setattr(check_job, "chunk_size", lambda _: 2)
    flags = ["--model", model_folder, "--judge", "exact", "--samples", 2, "--max-new-tokens", 3]
    status, out, _ = run("check", "in.jsonl", *flags)
    checked = lines(out)
    assert status == 0 and list(checked[0]) == ["id", "prompt", *SCORES, *DETAILS]

    teacher = uqlit.Check(model_folder, "exact", samples=2, max_new_tokens=3)
    expected = teacher.score(column(rows, "prompt"), [None, "Me.", None])
    np.testing.assert_allclose(column(checked, "confidence"), expected.confidence, atol=1e-5)
    assert column(checked, "samples") == [list(answer.samples) for answer in expected]
    assert checked[0]["uqlit"] == {
        "format": 1,
        "kind": "check",
        "prompt_column": "prompt",
        **expected.settings,
    }


@pytest.mark.parametrize("out", ["out.jsonl", "out.parquet"])
def test_no_input_value_is_lost_and_a_checked_file_can_be_checked_again(run, server, out):
    theirs = {
        "Status": "draft",
        "input_status": 7,
        "response": "unused",
        "accept": "maybe",
        "answer": "Darwin.",
    }
    write("in.jsonl", [{"trust": "Who?", **theirs}, {"trust": CHAT, **theirs}, {"trust": "", **theirs}])
    flags = [*hosted(server), "--response-column", "answer", "--out", out]
    assert run("check", "in.jsonl", "--prompt-column", "trust", *flags)[0] == 0
    first = read(out)
    kept = ["input_trust", "input_input_Status", "input_status", "input_response", "input_accept", "answer"]
    assert list(first[0]) == [*kept, *SCORES, *DETAILS]
    assert [first[0][name] for name in kept[1:]] == list(theirs.values())
    assert column(first, "status") == ["ok", "ok", "empty"] and column(first, "response") == ["Darwin."] * 3
    assert uqlit.CheckScores.load(out)[1].prompt == CHAT

    assert run("check", out, "--prompt-column", "input_trust", *hosted(server), "--out", out)[0] == 0
    second = read(out)
    assert column(second, "confidence") == column(second, "input_confidence") == column(first, "confidence")
    assert [second[0][name] for name in kept] == [first[0][name] for name in kept]
    assert uqlit.CheckScores.load(out)[1].prompt == CHAT


@pytest.mark.parametrize("name", ["saved.jsonl", "saved.parquet"])
def test_scores_are_saved_and_loaded_with_their_threshold(server, name):
    teacher = uqlit.Check(uqlit.load_model("openai:toy", base_url=server.url), "exact")
    scores = teacher.score([CHAT, CHAT], [None, "Nobody."])
    scores.threshold = uqlit.Threshold(0.1, 0.2, 0.95, rows=50, accepted=30, errors=1)
    scores.save(name)
    loaded = uqlit.CheckScores.load(name)
    assert repr(list(map(asdict, loaded))) == repr(list(map(asdict, scores)))
    assert (loaded.settings, loaded.threshold) == (scores.settings, scores.threshold)
    assert column(read(name), "accept") == [True, False]
    with pytest.raises(uqlit.InputError, match="choose from .jsonl"):
        scores.save("saved.csv")


@pytest.mark.parametrize("out", ["out.jsonl", "out.parquet"])
def test_references_grade_the_rows_that_no_person_has_judged(run, server, out, monkeypatch):
    monkeypatch.setattr(check_job, "chunk_size", lambda _: 1)  # the first chunk has no verdict
    rows = [
        {"prompt": "Who?", "response": DARWIN},
        {"prompt": "Who?", "answers": ["Darwin", "Wallace"]},
        {"prompt": "Who?", "response": "Lamarck.", "answers": "Erasmus"},
        {"prompt": "Who?", "response": "The man from the Beagle.", "answers": "Darwin", "Correct": "yes"},
    ]
    write("in.jsonl", rows)
    flags = ["--reference-column", "answers", "--out", out, "--html", "report.html"]
    status, printed, err = run("check", "in.jsonl", *hosted(server), *flags)
    checked = read(out)
    assert (status, printed) == (0, "") and list(checked[0]) == [
        "prompt",
        "answers",
        *SCORES,
        "correct",
        *DETAILS,
    ]
    assert column(checked, "correct") == [None, True, False, True]
    assert "1 verdicts in 'correct' differ" in err
    report = Path("report.html").read_text()
    assert "Lamarck." in report and "Erasmus" in report


def test_verdicts_give_each_score_s_auroc_and_a_threshold(run, server):
    responses = [DARWIN, DARWIN, DARWIN, "Lamarck."] * 15
    verdicts = [response == DARWIN for response in responses]
    verdicts[0] = False
    rows = enumerate(zip(responses, verdicts))
    write("in.jsonl", [{"prompt": f"Who, {n}?", "response": r, "ok": v} for n, (r, v) in rows])
    status, out, err = run("check", "in.jsonl", *hosted(server), "--correct-column", "ok", "--max-error", 0.2)
    checked = lines(out)
    assert status == 0 and list(checked[0])[-9:] == ["correct", "accept", *DETAILS]
    assert column(checked, "correct") == column(checked, "ok") == verdicts
    accepted = [row["response"] for row in checked if row["accept"]]
    assert set(accepted) == {DARWIN} and len(accepted) > 30
    assert (
        f"{roc_auc_score(verdicts, column(checked, 'confidence')):.3f}" in err
        and "Accept scores above" in err
    )


def test_a_row_that_got_no_answer_is_not_graded_and_is_answered_next_time(run):
    write("in.jsonl", [{"prompt": "Who?", "answer": "Darwin"}, {"prompt": "Who else?", "answer": "Darwin"}])

    def filtering(request, _):
        return "else" in request["messages"][-1]["content"] and error(400, "Filtered.", "content_filter")

    for fault, file, correct in [(filtering, "in.jsonl", [True, None]), (None, "out.jsonl", [True, True])]:
        with Provider(fault=fault) as server:
            flags = ["--reference-column", "answer", "--out", "out.jsonl", "--no-cache"]
            assert run("check", file, *hosted(server), *flags)[0] == 0
        assert column(read("out.jsonl"), "correct") == correct


def test_a_server_s_log_probabilities_are_used_if_it_gives_any(run, server):
    one = ["check", "--prompt", "Who?", "--no-cache"]
    (row,) = lines(run(*one, *hosted(server), "--samples", 0)[1])
    assert row["logprob"] == pytest.approx(np.log(0.6)) and row["agreement"] is None
    assert len(server.requests) == 1

    with Provider(edit=without_logprobs) as silent:
        (row,) = lines(run(*one, *hosted(silent))[1])
        assert row["logprob"] is None and row["confidence"] == row["samples"].count(DARWIN) / 6
        status, out, err = run(*one, *hosted(silent), "--samples", 0)
    assert (status, lines(out)[0]["status"]) == (0, "no_score") and "Draw some samples" in err


def test_a_dry_run_counts_the_requests_and_sends_none(run, server):
    write("in.jsonl", [{"prompt": "Who?"}, {"prompt": "Who?", "response": "Me."}, {"prompt": "And who?"}])
    command = ["check", "in.jsonl", *hosted(server), "--server", "openai", "--out", "out.jsonl"]
    counted = int(re.search(r"about (\d+) requests", run(*command, "--dry-run")[1])[1])
    assert not server.requests and not Path("out.jsonl").exists()
    assert run(*command)[0] == 0 and len(server.requests) == counted == 4


def test_a_terminal_gets_text_that_cannot_control_it(run, server, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    out = run("check", "--prompt", "Who?", "--response", "Me\x1b[2J", *hosted(server))[1]
    assert out.startswith("Q: Who?\nA: Me\\x1b[2J\nconfidence 0.00")


def test_the_threshold_is_chosen_on_prompts_that_the_student_never_saw(run, made, monkeypatch):
    checked = read(made / "checked.jsonl")
    unjudged = [{name: value for name, value in row.items() if name != "correct"} for row in checked]
    write("edited.jsonl", checked + unjudged)
    trained = []
    distill = uqlit.distill_check
    monkeypatch.setattr(uqlit, "distill_check", lambda s, *a, **k: trained.append(s) or distill(s, *a, **k))
    status, out, _ = run(
        "distill-check", "edited.jsonl", "--max-error", 0.2, "--held-out", 50, "--out", "student"
    )
    student = uqlit.load("student")
    assert status == 0 and student.summary in out and str(student.threshold) in out

    seen = {answer.prompt for answer in trained[0]}
    held = [row for row in checked if row["prompt"] not in seen]
    assert (len(held), len(trained[0])) == (50, 140)
    scores = student.score(column(held, "prompt"), column(held, "response"))
    expected = uqlit.choose_threshold(scores, column(held, "correct"), 0.2)
    assert asdict(student.threshold) == pytest.approx(asdict(expected), abs=1e-5)


def test_a_student_accepts_by_its_threshold_and_writes_missing_responses(run, made, model_folder):
    new = [{"prompt": "Was it good, 500?", "response": response} for response in ("good", "bad", None)]
    write("new.jsonl", new + JUDGED[:30])
    status, out, _ = run("check", "new.jsonl", "--student", made / "student", "--model", model_folder)
    checked = lines(out)
    threshold = uqlit.load(made / "student").threshold
    assert status == 0 and checked[0]["confidence"] > 0.5 > checked[1]["confidence"]
    assert column(checked, "accept") == [row["confidence"] > threshold.value for row in checked]
    assert {row["correct"] for row in checked[3:] if row["accept"]} == {True}
    assert checked[0]["uqlit"]["threshold"] == asdict(threshold) and threshold.rows == 60
    teacher = uqlit.Check(model_folder, samples=0, max_new_tokens=3)
    assert checked[2]["response"] == teacher.score(new[2]["prompt"])[0].response


def test_students_of_a_hosted_writer(run, refusal, server, model_folder):
    responses = [DARWIN, DARWIN, "Lamarck."] * 30
    rows = [{"prompt": f"Who, {n}?", "response": r, "correct": r == DARWIN} for n, r in enumerate(responses)]
    write("in.jsonl", rows)
    write("new.jsonl", [{"prompt": "Who, 0?", "response": "Lamarck."}, {"prompt": "Who, 0?"}])
    assert run("check", "in.jsonl", *hosted(server), "--samples", 2, "--out", "checked.parquet")[0] == 0
    server.requests.clear()
    assert (
        run("distill-check", "checked.parquet", "--max-error", 0.3, "--held-out", 30, "--out", "scores")[0]
        == 0
    )
    assert run("distill-check", "checked.parquet", "--backbone", model_folder, "--out", "reader")[0] == 0
    use_scores = ["check", "new.jsonl", "--student", "scores", "--base-url", server.url, "--no-cache"]
    assert "about 3 requests" in run(*use_scores, "--dry-run")[1] and not server.requests

    checked = lines(run(*use_scores)[1])
    assert len(server.requests) == 2 and column(checked, "response") == ["Lamarck.", DARWIN]
    assert checked[0]["accept"] is False and checked[0]["confidence"] < checked[1]["confidence"]

    use_reader = ["check", "new.jsonl", "--student", "reader"]
    assert re.search("Row 2 has no response.*--model openai:toy", refusal(*use_reader))
    checked = lines(run(*use_reader, "--model", "openai:toy", "--base-url", server.url, "--no-cache")[1])
    assert len(server.requests) == 3 and column(checked, "response") == ["Lamarck.", DARWIN]
    assert checked[0]["confidence"] < 0.5 < checked[1]["confidence"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("check in.jsonl --samples 1", "at least 2"),
        ("check in.jsonl --positions 0", "No such option"),
        ("check in.jsonl --out out.csv", "choose from .jsonl"),
        ("check in.jsonl --reference-column answers", "no column 'answers'"),
        ("check in.jsonl --reference-column blank", "is empty"),
        ("check in.jsonl --correct-column ok", "no column 'ok'"),
        ("check in.jsonl --correct-column response", "column 'response': Row 1 says 'Me.'"),
        (
            "check in.jsonl --correct-column early",
            "Row 2 of in.jsonl is marked right or wrong, but has no response",
        ),
        ("check in.jsonl --max-error 0.1", "at least 29"),
        ("check --prompt Who? --reference-column answers", "Put the rows in a FILE"),
        ("check --prompt Who? --max-error 0.1", "Give a FILE"),
        ("check in.jsonl --student MADE/student --samples 0", "--samples does not apply"),
        ("check in.jsonl --student MADE/student --judge exact", "--judge does not apply"),
        ("check in.jsonl --student MADE/student --model other", "not other. Leave --model out"),
        ("check in.jsonl --student classifier", "`uqlit predict`"),
        ("check in.jsonl --student trust", "`uqlit trust --student`"),
        ("check in.jsonl --student damaged", "uqlit.json is damaged"),
        ("trust in.jsonl --student MADE/student", "`uqlit check --student`"),
        ("predict MADE/student in.jsonl --text-column prompt", "`uqlit check --student`"),
        (
            "evaluate MADE/student in.jsonl --text-column prompt --label-column response",
            "`uqlit check --student`",
        ),
        ("distill-trust MADE/checked.jsonl --out out", "`uqlit distill-check`"),
        ("distill-check STORED/scores.jsonl --out out", "`uqlit distill-trust`"),
        ("distill-check STORED/scores.parquet --out out", "`uqlit distill-trust`"),
        ("distill-check in.jsonl --out out", "Make them with `uqlit check"),
        ("distill-check MADE/checked.jsonl --out .", "not a uqlit output"),
        ("distill-check MADE/checked.jsonl --out out --max-error 0.01", "at least 299"),
        ("distill-check MADE/checked.jsonl --out out --held-out 20", "is for --max-error."),
        (
            "distill-check MADE/checked.jsonl --out out --max-error 0.2 --held-out 120",
            "120 verdicts are held out",
        ),
        ("distill-check MADE/checked.jsonl --out out --correct-column ok", "has a verdict in 'ok'"),
        ("distill-check MADE/checked.jsonl --out out --backbone openai:toy", "local --backbone"),
    ],
)
def test_a_mistake_is_one_line_before_any_model_loads(refusal, made, command, cause):
    write("in.jsonl", [{"prompt": "Who?", "response": "Me.", "blank": ""}, {"prompt": "Why?", "early": True}])
    for name, kind in {
        "classifier": "lora-classifier",
        "trust": "trust-encoder",
        "damaged": "check-reader",
    }.items():
        Path(name).mkdir()
        write(f"{name}/uqlit.json", [{"format": 1, "kind": kind}])
    stored = str(Path(__file__).parent / "stored/0.1")
    assert cause in refusal(
        *[word.replace("MADE", str(made)).replace("STORED", stored) for word in command.split()]
    )


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda row: row.update(correct="ture"), "Row 3 says 'ture'"),
        (lambda row: row.update(confidence="high"), "Row 3 of edited.jsonl is damaged"),
        (lambda row: row.pop("prompt"), "Row 3 of edited.jsonl is damaged"),
        (lambda row: row["uqlit"].update(model="other"), "was checked with model 'other'"),
        (lambda row: row["uqlit"].update(format=2), "Upgrade uqlit"),
    ],
)
def test_a_slip_in_an_edited_file_is_named(refusal, made, edit, cause):
    rows = read(made / "checked.jsonl")
    edit(rows[2])
    write("edited.jsonl", rows)
    assert cause in refusal("distill-check", "edited.jsonl", "--out", "out")


def test_verdicts_can_be_added_with_pandas(run, made):
    table = pd.read_json(made / "checked.jsonl", lines=True)
    table["correct"] = table.correct.astype(float).where(table.index < 90)
    table.to_json("edited.jsonl", orient="records", lines=True)
    status, out, _ = run("distill-check", "edited.jsonl", "--out", "student")
    assert status == 0 and re.search(r"\b90\b", out)
