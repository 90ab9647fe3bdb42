"""The client against a real Ollama, which `make test-ollama` starts on loopback."""

import json
import os
from dataclasses import replace

import numpy as np
import pytest

import uqlit
from uqlit.data.task import Prompt
from uqlit.models.answers import Sampling, as_chat
from uqlit.models.hosted.labels import instructed

URL, SMALL = os.environ.get("UQLIT_TEST_OLLAMA_URL"), "HuggingFaceTB/SmolLM2-135M-Instruct"
HOSTED = ["--model", "openai:smol", "--base-url", URL, "--judge", "exact"]
QUESTION = ["--prompt", "What is the capital of France?", "--max-new-tokens", 10]
pytestmark = pytest.mark.skipif(not URL, reason="needs an Ollama server: run `make test-ollama`")


@pytest.fixture(scope="module")
def local():
    return uqlit.load_model(SMALL, "float32")


def test_label_probabilities_match_the_local_model(local):
    """The hosted model sums a label's spellings, and is asked for the label alone."""
    labels, prompt = ["yes", "no"], Prompt("", "Is the sea wet?", "", "")
    hosted = uqlit.load_model("openai:smol", base_url=URL)
    (logprobs,), status = hosted.label_logprobs([prompt], labels)
    asked = replace(prompt, text=instructed(prompt, labels)[-1]["content"])
    (spellings,), _ = local.label_logprobs([asked], ["yes", "Yes", "no", "No"])
    assert (hosted.dialect.name, status, hosted.usage.requests) == ("ollama", ["ok"], 1)
    np.testing.assert_allclose(np.exp(logprobs), np.exp(spellings).reshape(2, 2).sum(1), atol=0.02)


def test_check_takes_seven_requests_and_then_none(run, local):
    status, out, err = run("check", *QUESTION, *HOSTED)
    row = json.loads(out)
    assert (status, row["status"]) == (0, "ok") and "Usage: 7 requests" in err and "top 40" in err
    assert "Paris" in row["response"] and len(row["samples"]) == 6 and len(set(row["samples"])) > 1
    answers = local.answers([as_chat(QUESTION[1])], [row["response"]], Sampling(1, 0), seeds=[0])
    (reading,) = local.read_answers(answers)
    assert row["logprob"] == pytest.approx(reading.logprobs[:-1].sum(), abs=0.05)  # Ollama lists no ending
    _, again, err = run("check", *QUESTION, *HOSTED)
    assert again == out and "Usage: 0 requests" in err


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_ollama_ignores_n_and_the_rest_is_asked_for():
    model = uqlit.load_model("openai:smol", base_url=URL, server="other")
    (answer,) = uqlit.Check(model, "exact", samples=3, max_new_tokens=4).score("Say anything.", "No.")
    assert (answer.status, len(answer.samples), model.usage.requests) == ("ok", 3, 3)


def test_trust_is_approximate(run):
    status, out, _ = run("trust", *QUESTION, *HOSTED, "--samples", 2, "--positions", "0:3")
    row = json.loads(out)
    assert (status, row["status"], row["exact"]) == (0, "ok", False)
    assert "".join(token["text"] for token in row["tokens"]) == row["response"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--model", "openai:tyo"], "does not know the model 'tyo'"),
        (["--extra", '{"reasoning_effort": "low"}'], "does not support thinking"),
    ],
)
def test_a_mistake_is_one_line(run, flags, words):
    status, out, err = run("check", *QUESTION, *HOSTED, *flags)
    assert (status, out, err.count("\n")) == (2, "", 1) and words in err
