"""The commands against a loopback mock: stopping, paying once, and counting."""

import json
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import uqlit
from providers import Provider, error
from uqlit.data.datasets import sample_path

KEY = "sk-test-0123456789abcdef"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", KEY + "\n")
    Path("in.jsonl").write_text("".join(json.dumps({"prompt": f"Who was it, {n}?"}) + "\n" for n in range(6)))


def trust(server, *more, model="openai:toy"):
    return [
        "trust",
        "in.jsonl",
        "--model",
        model,
        "--base-url",
        server.url,
        "--judge",
        "exact",
        "--cache",
        "kept",
        *more,
    ]


def distill(server, backbone, *more):
    hosted = ["--model", "openai:toy", "--base-url", server.url, "--cache", "kept", "--backbone", backbone]
    return [
        "distill",
        sample_path("train"),
        "--max-rows",
        30,
        "--epochs",
        1,
        "--out",
        "student",
        *hosted,
        *more,
    ]


def complaints(err):
    """The lines of standard error, apart from the size that `trust` states first."""
    return [line for line in err.splitlines() if not line.startswith("This run will send")]


def distinct(server):
    return {json.dumps(request, sort_keys=True) for request in server.requests}


def test_a_hosted_teacher_gives_a_student_that_needs_no_server(run, model_folder):
    with Provider() as server:
        planned = run(*distill(server, model_folder, "--dry-run"))[1]
        assert "about 270 requests" in planned and not server.requests and not Path("student").exists()
        status, out, err = run(*distill(server, model_folder))
        assert status == 0 and "Usage: 270 requests" in err and f"Cache: {Path('kept').resolve()}" in err
        assert "about 0 requests" in run(*distill(server, model_folder, "--dry-run"))[1]
    assert server.keys == {f"Bearer {KEY}"} and len(server.requests) == 270
    status, again, _ = run(*distill(server, model_folder))  # the server has gone
    assert (
        status == 0
        and again.split("texts a second")[0] == out.split("texts a second")[0]
        and "untimed" in again
    )
    assert run("predict", "student", sample_path("test"))[0] == 0
    assert not any(KEY.encode() in path.read_bytes() for path in Path().rglob("*") if path.is_file())


def test_hosted_scores_give_a_student_that_reads_words(run, encoder):
    with Provider("vllm", lambda chat: {"It| was| Dar|win|.": 0.6, "It| was| Wall|ace|.": 0.4}) as server:
        assert run(*trust(server, "--out", "s.jsonl"))[0] == 0
    assert run("distill-trust", "s.jsonl", "--out", "fast", "--backbone", encoder, "--epochs", 1)[0] == 0
    (answer,) = uqlit.load("fast").score("Who?", "It was Lamarck.")
    assert answer.status == "ok" and [token.text for token in answer.tokens] == [
        "It",
        " was",
        " Lamarck",
        ".",
    ]


@pytest.mark.parametrize(
    ("response", "words"),
    [
        (error(401, f"Incorrect API key provided: {KEY}", "invalid_api_key"), "did not accept the API key"),
        (error(404, "No such model", "model_not_found"), "does not know the model 'toy'"),
        (error(429, "You exceeded your quota", "insufficient_quota"), "quota"),
        (error(403, f"The key {KEY} has no access"), "does not allow"),
        (error(400, "Unsupported value: 'temperature'"), "--extra"),
        ((200, {"hello": "world"}), "not reply with a chat completion"),
    ],
)
def test_a_fatal_error_stops_at_the_first_request(run, response, words):
    with Provider(fault=lambda *_: response) as server:
        status, out, err = run(*trust(server))
    assert (status, out, len(complaints(err)), len(server.requests)) == (2, "", 1, 1)
    assert words in err and KEY not in err


def test_a_quota_that_runs_out_midway_keeps_what_was_paid_for(run):
    with Provider(fault=lambda _, n: n > 20 and error(429, "", "insufficient_quota")) as server:
        status, _, err = run(*trust(server))
        assert status == 2 and "quota" in err and server.count <= 20 + 8
        server.fault, server.count = None, 0
        assert run(*trust(server))[0] == 0
    assert server.count == len(distinct(server)) - 20


def test_a_server_that_keeps_failing_stops_the_run(run):
    with Provider(fault=lambda _, n: n > 10 and error(503, "Overloaded")) as server:
        status, _, err = run(*trust(server))
    assert status == 2 and "keeps failing" in err


def test_the_cap_is_hard_and_a_rerun_goes_on(run):
    with Provider(fault=lambda _, n: n == 10 and error(500, "Once")) as server:
        status, out, err = run(*trust(server, "--max-requests", 20))
        assert (
            (status, out, server.count) == (2, "", 20) and "cap of 20" in err and "Usage: 20 requests" in err
        )
        resumed = run(*trust(server))[1]
        assert server.count == len(distinct(server)) + 1
        assert (
            run(*trust(server, "--max-requests", 0))[1]
            == resumed
            == run(*trust(server, "--cache", "other"))[1]
        )


def test_a_dry_run_bounds_the_requests_of_a_model_and_its_judge(run):
    flags = ["--max-new-tokens", 5, "--judge", "openai:toy"]
    with Provider() as server:
        unknown, known = (
            int(re.search(r"about (\d+) requests", run(*trust(server, *flags, *kind, "--dry-run"))[1])[1])
            for kind in ([], ["--server", "openai"])
        )
        assert not server.requests and run(*trust(server, *flags))[0] == 0
    assert unknown == 6 * (1 + 5 * 6 + 5 * 5) and known == 6 * (1 + 5 + 5 * 5)
    assert 6 * (1 + 5) < server.count <= known


def test_everything_that_changes_a_reply_changes_its_key(run):
    changes = [
        ["--seed", 1],
        ["--temperature", 0.5],
        ["--max-new-tokens", 9],
        ["--system", "Hi"],
        ["--server", "vllm"],
    ]
    changes += [["--extra", '{"user": "a"}'], ["--model", "openai:other"], ["--samples", 7]]
    with Provider("other") as server:
        for flags in [[], *changes]:
            before = server.count
            assert run(*trust(server, "--positions", 0, *flags))[0] == 0 and server.count > before, flags
        assert server.count - before == 6  # a seventh sample for each row, beside the six that it has


def command(arguments):
    return subprocess.Popen(
        [Path(sys.executable).with_name("uqlit"), *map(str, arguments)], stdout=subprocess.PIPE, text=True
    )


def test_a_killed_run_repeats_only_what_was_in_flight(run):
    midway = threading.Event()
    with Provider(fault=lambda _, n: midway.set() if n == 16 else None, latency=0.02) as server:
        with command(trust(server, "--concurrency", 4)) as first:
            assert midway.wait(120)
            first.kill()
        second = run(*trust(server))[1]
        assert 16 < len(distinct(server)) <= server.count <= len(distinct(server)) + 4
        before = server.count
        assert run(*trust(server))[1] == second and server.count == before
        assert run(*trust(server, "--cache", "other"))[1] == second


@pytest.mark.slow
def test_two_processes_share_a_new_cache(run):
    with Provider(latency=0.01) as server:
        processes = [command(trust(server, "--seed", seed)) for seed in (0, 1)]
        outputs, before = [process.communicate(timeout=180)[0] for process in processes], server.count
        assert [run(*trust(server, "--seed", seed))[1] for seed in (0, 1)] == outputs and all(outputs)
    assert server.count == before


def test_mistakes_are_one_line_and_send_nothing(run):
    with Provider("llama.cpp") as server:
        for flags, words in [
            (["--model", "openai:"], "no default hosted model"),
            (["--model", "openai:tyo"], "openai:toy"),
            (["--model", "some/model"], "--base-url is for hosted"),
            (["--extra", "top_k=0"], "not JSON"),
            (["--extra", "[1]"], "names with values"),
            (["--extra", '{"n": 2}'], "cannot be changed"),
            (["--no-cache"], "contradict"),
            (["--cache", "in.jsonl"], "not a writable folder"),
            (["--base-url", server.url.removeprefix("http://")], "must look like"),
            (["--base-url", server.url.replace("//", f"//me:{KEY}@")], "not in the URL"),
        ]:
            status, out, err = run(*trust(server, *flags))
            assert (status, out, len(complaints(err))) == (2, "", 1) and words in err and KEY not in err, (
                flags
            )
        assert "local --backbone" in run(*distill(server, "openai:toy"))[2] and not server.requests
    assert "Cannot reach" in run(*trust(server))[2]
