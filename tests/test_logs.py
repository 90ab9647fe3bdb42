"""Logged conversations through `check` and `trust`, on a tiny model and on loopback mocks."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyarrow.parquet import read_table

import uqlit
from providers import Provider
from uqlit.commands import check as check_job
from uqlit.evaluation import check_report
from uqlit.models.answers import as_chat, question_of, tool_results
from uqlit.models.logs import read_row
from uqlit.students.trust_predictor import Predictor
from uqlit.trust.answers import ScoredAnswer, Token
from uqlit.trust.heatmap import to_html, to_terminal

LLAMA_CPP = os.environ.get("UQLIT_TEST_BASE_URL")
ASKED = {"role": "user", "content": "Who?"}
CALL = {"id": "c1", "type": "function", "function": {"name": "search", "arguments": "who"}}
CALLING = {"role": "assistant", "content": None, "tool_calls": [CALL]}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": [{"type": "text", "text": "Darwin did."}]}
ANSWER = {"role": "assistant", "content": "Darwin."}
LOGPROBS = {"content": [{"token": "Darwin", "logprob": -0.25}, {"token": ".", "logprob": -0.5}]}
PICTURE = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "a.png"}}]}
LOGS = [  # each with its status
    ([{"role": "developer", "content": "Be brief."}, ASKED, CALLING, RESULT, ANSWER], "ok"),
    ([ASKED, {**ANSWER, "logprobs": LOGPROBS}, {"role": "user", "content": "Thanks!"}], "ok"),
    ([ASKED, CALLING], "tool_call"),
    ([PICTURE, ANSWER], "unreadable"),
    ("no chat", "unreadable"),
    ([], "unreadable"),
    ([ASKED, {"role": "assistant", "content": None, "refusal": "No."}], "refused"),
    ([ASKED, {"role": "assistant", "content": ""}], "empty_answer"),
    ([ASKED, CALLING, RESULT], "ok"),
]
STATUSES = [status for _, status in LOGS]


def write(name, rows):
    if name.endswith(".csv"):
        pd.DataFrame(rows).map(json.dumps).to_csv(name, index=False)
    else:
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def read(name):
    if name.endswith(".parquet"):
        return pd.DataFrame(read_table(name).to_pylist(), dtype=object)
    return pd.DataFrame(map(json.loads, Path(name).read_text().splitlines()), dtype=object)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def server():
    with Provider() as running:
        yield running


@pytest.fixture
def hosted(server):
    return ["--model", "openai:toy", "--base-url", server.url, "--judge", "exact", "--samples", 2]


@pytest.mark.parametrize(
    ("command", "name", "out"),
    [
        ("check", "in.jsonl", "out.parquet"),
        ("check", "in.csv", "out.jsonl"),
        ("trust", "in.jsonl", "out.parquet"),
        ("trust", "in.csv", "out.jsonl"),
    ],
)
def test_each_logged_row_is_scored_or_has_a_status(command, name, out, run, hosted):
    write(name, [{"id": n, "messages": messages} for n, (messages, _) in enumerate(LOGS)])
    status, _, err = run(command, name, *hosted, "--out", out, "--html", "page.html")
    rows = read(out)
    assert status == 0 and rows.status.tolist() == STATUSES
    assert rows.response[:2].tolist() == ["Darwin."] * 2 and rows.response[8]
    assert [json.loads(cell) for cell in rows.messages[:4]] == [messages for messages, _ in LOGS[:4]]
    assert f"{name}, row 4: A message has a part that is not text" in err

    loaded = (uqlit.CheckScores if command == "check" else uqlit.TrustScores).load(out)
    assert [answer.status for answer in loaded] == STATUSES
    assert tool_results(loaded[0].prompt) == ["Darwin did."]
    assert as_chat(loaded[1].prompt) == [ASKED]


def test_a_checked_log_checks_the_same_again(run, hosted):
    write(
        "in.jsonl", [{"messages": messages} for messages, _ in LOGS] + [{"prompt": "Who?", "response": "Me."}]
    )
    assert run("check", "in.jsonl", *hosted, "--out", "first.jsonl")[0] == 0
    assert run("check", "first.jsonl", *hosted, "--out", "second.jsonl")[0] == 0
    first, second = read("first.jsonl"), read("second.jsonl")
    assert first.logprob[1] == second.logprob[1] == -0.75
    assert first.status.tolist() == second.status.tolist() == [*STATUSES, "ok"]
    assert first.prompt.tolist() == second.prompt.tolist()


def test_a_local_model_reads_the_results_of_tools(model_folder):
    other = {**RESULT, "content": "Wallace did."}
    logs = [{"messages": [ASKED, CALLING, result, ANSWER]} for result in (RESULT, other)]
    with pytest.warns(UserWarning) as caught:
        scores = uqlit.Trust(model_folder, "exact", samples=2, max_new_tokens=3).score(
            [{"messages": [PICTURE]}, *logs]
        )
    assert [answer.status for answer in scores] == ["unreadable", "ok", "ok"]
    assert any("Row 1" in str(warning.message) for warning in caught)
    first, second = (answer.model_answer for answer in scores.answers[1:])
    model = uqlit.load_model(model_folder)
    assert not np.allclose(*model.next_token_logprobs([first, second]))


@pytest.mark.skipif(not LLAMA_CPP, reason="needs a llama.cpp server: run `.ci/with-server make test`")
def test_a_real_server_takes_the_log_of_the_guide(run):
    log = (Path(__file__).parents[1] / "nbs/guides/assistant.jsonl").read_text().splitlines()
    Path("in.jsonl").write_text(f"{log[2]}\n{log[24]}\n")
    flags = ["--model", "openai:smol", "--base-url", LLAMA_CPP, "--judge", "exact", "--samples", 2]
    assert run("check", "in.jsonl", *flags, "--max-new-tokens", 6, "--out", "out.jsonl")[0] == 0
    rows = read("out.jsonl")
    assert rows.status.tolist() == ["ok", "tool_call"] and all(map(str.strip, rows.samples[0]))


def test_a_server_is_sent_the_results_of_tools_as_the_user_s_text():
    sent = []
    with Provider(fault=lambda request, _: sent.append(request["messages"])) as server:
        model = uqlit.load_model("openai:toy", base_url=server.url)
        uqlit.Check(model, "exact", samples=2).score({"messages": LOGS[0][0]})
    system, user = sent[-1]
    assert system == {"role": "system", "content": "Be brief."}
    assert user == {"role": "user", "content": "Result of search(who):\nDarwin did.\n\nWho?"}


@pytest.mark.filterwarnings("ignore:.*approximate")
def test_the_judge_is_given_the_question_and_not_a_tool_s_result(server):
    class Noting:
        questions = frozenset()

        def similarity(self, pairs):
            self.questions |= {pair.question for pair in pairs}
            return np.ones(len(pairs))

    judge = Noting()
    model = uqlit.load_model("openai:toy", base_url=server.url)
    uqlit.Trust(model, judge, samples=2).score({"messages": LOGS[0][0]})
    assert judge.questions == {"Who?"}


@pytest.mark.parametrize(
    ("log", "response"),
    [
        ({"messages": [ASKED], "choices": [{"message": ANSWER, "logprobs": LOGPROBS}]}, None),
        ({"messages": [ASKED], "logprobs": True}, {"choices": [{"message": ANSWER, "logprobs": LOGPROBS}]}),
        ({"messages": [ASKED, ANSWER], "logprobs": [-0.25, -0.5], "choices": ["Darwin", "Wallace"]}, None),
        ({"messages": [ASKED, {**ANSWER, "logprobs": LOGPROBS["content"]}]}, "Darwin."),
    ],
)
def test_where_a_log_may_keep_its_response(log, response):
    assert read_row(log, response)[:3] == ([ASKED], "Darwin.", [-0.25, -0.5])


def test_messages_that_are_named_as_prompts_are_answered(run, hosted):
    write("in.jsonl", [{"messages": [ASKED, {**ANSWER, "content": "An example."}, ASKED]}])
    row = json.loads(run("trust", "in.jsonl", "--prompt-column", "messages", *hosted, "--positions", 0)[1])
    assert len(row["prompt"]) == 3 and row["response"] != "An example."


def test_a_file_with_no_usable_row_is_refused(run, hosted):
    write("in.jsonl", [{"messages": [PICTURE, ANSWER]}] * 2)
    status, out, err = run("check", "in.jsonl", *hosted)
    assert (status, out, err.count("\n")) == (2, "", 1) and "row 1" in err


@pytest.mark.parametrize("command", ["check", "trust"])
@pytest.mark.parametrize("out", ["out.jsonl", "out.parquet"])
def test_repeated_columns_are_all_kept(command, out, run, hosted):
    Path("in.csv").write_text("x,prompt,x,input_x,response\n1,Who?,2,3,Darwin.\n")
    assert run(command, "in.csv", *hosted, "--out", out)[0] == 0
    assert sorted(read(out).filter(regex="x$").iloc[0]) == ["1", "2", "3"]


CONTEXTS = [
    "Wallace wrote it.",
    ["It rained.", "Darwin wrote it."],
    [{"page_content": "Darwin wrote it.", "source": "a.pdf"}],
    None,
    ["long" * 100_000] * 3,
]


@pytest.mark.parametrize(("column", "out"), [("Context", "out.jsonl"), ("support", "out.parquet")])
def test_a_context_is_read_and_its_sentences_come_back_from_the_file(column, out, run, hosted):
    response = "Darwin wrote it. Ünïcode 🦎 stays."
    write("in.jsonl", [{"prompt": "Who?", "response": response, column: cell} for cell in CONTEXTS])
    named = ["--context-column", column] if column == "support" else []
    assert run("check", "in.jsonl", *hosted, *named, "--out", out)[0] == 0
    rows = read(out)
    assert rows.status.tolist() == ["ok"] * 4 + ["unreadable"]
    assert [response[each["start"] : each["end"]] for each in rows.sentences[0]] == [
        "Darwin wrote it.",
        "Ünïcode 🦎 stays.",
    ]
    against, borne_out, as_object, without = (sentences[0]["support"] for sentences in rows.sentences[:4])
    assert against < borne_out == as_object and without is None

    loaded = uqlit.CheckScores.load(out)
    assert loaded[1].context == tuple(CONTEXTS[1]) and loaded[3].context == ()
    loaded.save("saved.parquet")
    saved = uqlit.CheckScores.load("saved.parquet")
    assert [(one.context, one.sentences) for one in saved] == [(one.context, one.sentences) for one in loaded]


def test_a_column_that_looks_like_a_context_is_not_ignored_in_silence(run, hosted):
    write("in.jsonl", [{"prompt": "Who?", "response": "Me.", "retrieved_contexts": ["You."]}])
    assert "name it with --context-column" in run("check", "in.jsonl", *hosted)[2]
    assert "no column 'passages'" in run("check", "in.jsonl", *hosted, "--context-column", "passages")[2]


def test_a_column_of_samples_takes_no_request(run, hosted, server):
    cells = ['["Darwin.", "Wallace.", "Darwin.", "Darwin."]', "Wallace.", '[["nested"]]']
    pd.DataFrame({"prompt": "Who?", "response": "Darwin.", "others": cells}).to_csv("in.csv")
    before = server.count
    assert run("check", "in.csv", *hosted, "--samples-column", "others", "--out", "out.jsonl")[0] == 0
    rows = read("out.jsonl")
    assert rows.agreement.tolist() == [0.75, 0, None] and rows.status[2] == "unreadable"
    assert server.count == before


def test_a_student_learns_from_the_contexts_in_a_checked_file(run, model_folder):
    rows = [
        {"prompt": f"Who, {n}?", "response": "Darwin did.", "context": f"{name} did.", "correct": n % 2 == 0}
        for n, name in enumerate(["Darwin", "Wallace"] * 30)
    ]
    write("in.jsonl", rows)
    local = ["--model", model_folder, "--samples", 0, "--judge", "exact"]
    assert re.search(r"support +1.000", run("check", "in.jsonl", *local, "--out", "checked.jsonl")[2])
    status, out, _ = run("distill-check", "checked.jsonl", "--max-error", 0.3, "--out", "student")
    assert status == 0, out
    assert run("check", "in.jsonl", "--student", "student", "--out", "out.jsonl")[0] == 0
    scored = read("out.jsonl")
    assert scored.confidence[::2].min() > 0.5 > scored.confidence[1::2].max()
    assert scored.accept[::2].any()


def test_the_page_holds_only_the_texts_that_it_shows(run, hosted, monkeypatch):
    monkeypatch.setattr(check_job, "chunk_size", lambda _: 2)
    monkeypatch.setattr(check_report, "_MOST_ANSWERS", 2)
    pages = []
    to_page = check_report.to_check_report
    monkeypatch.setattr(
        check_report, "to_check_report", lambda *given: pages.append(given[0]) or to_page(*given)
    )
    logprobs = [-1, -5, -2, -0.5, -4, -3]
    write("in.jsonl", [{"prompt": f"Q{-x}?", "response": "Me.", "logprobs": [x]} for x in logprobs])
    assert run("check", "in.jsonl", *hosted, "--samples", 0, "--html", "page.html")[0] == 0
    assert re.findall(r">(Q\d)\?", Path("page.html").read_text()) == ["Q5", "Q4"]
    assert [answer.prompt for answer in pages[0] if answer.response] == ["Q5?", "Q4?"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("distill-trust STORED/stored/0.1/scores.jsonl --out .", "you are in it"),
        ("distill-trust STORED/stored/0.1/scores.jsonl --out b --cache b/cache", "is inside b"),
        ("distill-check STORED/stored_checks/1/checked.jsonl --out .", "you are in it"),
    ],
)
def test_an_out_folder_that_cannot_be_saved_is_refused_before_training(command, cause, run):
    status, _, err = run(*command.replace("STORED", str(Path(__file__).parent)).split())
    assert status == 2 and cause in err and not os.listdir()


@pytest.mark.parametrize("command", ["check", "trust"])
def test_an_output_that_is_the_input_keeps_every_value(command, run, hosted):
    rows = [{"id": 2**62 + n, "status": "007", "messages": messages} for n, (messages, _) in enumerate(LOGS)]
    write("in.jsonl", rows)
    assert run(command, "in.jsonl", *hosted, "--out", "in.jsonl")[0] == 0
    kept = read("in.jsonl")[["id", "input_status", "messages"]]
    assert kept.to_numpy().tolist() == [list(row.values()) for row in rows]


def test_trust_at_sentences_states_its_size_before_it_sends_anything(run, capsys):
    said = []
    response = "Dr. Darwin paid 1.5 pounds. He sailed.\n- 他写了一本书。它很长。"
    write("in.jsonl", [{"prompt": "Who?", "response": response, "context": "Darwin did."}])
    with Provider("vllm", fault=lambda *_: said.append(capsys.readouterr().err)) as server:
        flags = ["--model", "openai:toy", "--base-url", server.url, "--judge", "exact"]
        command = ["trust", "in.jsonl", *flags, "--positions", "sentences", "--concurrency", 1]
        status, out, _ = run(*command)
        again = run(*command)[2]
    scored = [token["text"].strip() for token in json.loads(out)["tokens"] if token["trust"] is not None]
    assert status == 0 and scored == ["Dr", "He", "-", "它"]
    assert f"will send about {server.count} requests" in said[0]
    assert "will send" not in again and "does not read the column 'context'" in again


@pytest.fixture(scope="module")
def predictor(model_folder, encoder):
    tokens = [Token("It", 0, 2, 0.2), Token(" is", 2, 5, 0.9)]
    answers = [ScoredAnswer(f"Why {n}?", "It is", "ok", tokens) for n in range(5)]
    return uqlit.distill_trust(uqlit.TrustScores(answers, {"model": str(model_folder)}), encoder, epochs=1)


@pytest.mark.parametrize(
    "prompt",
    [
        "It is good. " * 900 + "Why not?",
        "Why not? " + "It is good. " * 900,
        [{"role": "system", "content": "It is good. " * 900}, {"role": "user", "content": "Why not?"}],
        [{"role": "user", "content": "Why not?"}, CALLING, {**RESULT, "content": "It is good. " * 900}],
    ],
    ids=["last", "first", "system", "tool"],
)
def test_the_predictor_keeps_the_question_of_a_long_prompt_and_says_truncated(prompt, predictor):
    read = []

    def note(_, __, inputs):
        read.append(predictor.predictor.tokenizer.decode(inputs["input_ids"][0]))

    with (
        predictor.predictor.encoder.register_forward_pre_hook(note, with_kwargs=True),
        pytest.warns(UserWarning, match="too long"),
    ):
        (answer,) = predictor.score([prompt], ["It is"])
    assert answer.status == "truncated" and np.isfinite(answer.trust)
    assert "Why not?" in read[0] and "It is good." in read[0]


def test_an_answer_longer_than_those_learned_from_is_not_called_too_long(predictor):
    with pytest.warns(UserWarning, match="longer than any answer that the student learned from"):
        (answer,) = predictor.score({"messages": [ASKED, {**ANSWER, "content": "It is good. " * 4}]})
    assert answer.status == "partial"


def test_a_saved_predictor_reads_what_it_learned_to(predictor, monkeypatch):
    read = []
    forward = Predictor.forward
    monkeypatch.setattr(Predictor, "forward", lambda self, rows: read.extend(rows) or forward(self, rows))
    chat = [{"role": "system", "content": "Be brief."}, ASKED]
    predictor.save("student")
    uqlit.load("student").score(chat, "It")
    manifest = Path("student/uqlit.json")
    manifest.write_text(re.sub(r'"reads_background": true,', "", manifest.read_text()))
    uqlit.load("student").score(chat, "It")
    assert [reading.question for reading in read] == ["Be brief.\nWho?", "Who?"]


@pytest.mark.parametrize(
    "prompt", ["Blah. " * 9000 + "Who was it?", "Who was it? " + "Blah. " * 9000], ids=len
)
def test_the_heat_map_shows_the_question_of_a_long_prompt(prompt):
    answer = ScoredAnswer(prompt, "Me", "ok", [Token("Me", 0, 2, 0.5)])
    heading = re.search(r'<div class="q">(.*?)</div>', to_html([answer]))[1]
    for shown in (heading, to_terminal(answer, colour=False, explain=False)):
        assert "Who was it?" in shown and len(shown) < 800
    assert question_of(answer.prompt) == prompt
