"""Both jobs against a real llama.cpp server, which `.ci/with-server` starts on loopback."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import uqlit
from uqlit.data.datasets import sample_path
from uqlit.models.answers import as_chat
from uqlit.models.hosted.dialects import Call
from uqlit.trust.judges import ModelJudge, Pair

URL, SMALL = os.environ.get("UQLIT_TEST_BASE_URL"), "HuggingFaceTB/SmolLM2-135M-Instruct"
HOSTED = ["--model", "openai:smol", "--base-url", URL]
pytestmark = pytest.mark.skipif(not URL, reason="needs a llama.cpp server: run `.ci/with-server make test`")


@pytest.fixture(scope="module")
def both():
    return uqlit.load_model("openai:smol", base_url=URL), uqlit.load_model(SMALL, "float32")


@pytest.mark.parametrize(
    "labels", [["negative", "positive"], ["very good", "very bad", "very", "Zoology & Botany"]]
)
def test_label_probabilities_match_the_local_model(both, labels, sample):
    hosted, local = (
        uqlit.PromptEnsemble(model, uqlit.Task(labels)).members(sample.text[:1]) for model in both
    )
    np.testing.assert_allclose(hosted, local, atol=0.02)
    np.testing.assert_allclose(np.log(hosted), np.log(local), atol=0.1)  # the unlikely labels too


def test_the_judge_matches_the_local_model(both):
    hosted, local = (ModelJudge(model).similarity([Pair("Is it safe?", "Yes.", "No.")]) for model in both)
    np.testing.assert_allclose(hosted, local, atol=0.02)


def test_samples_come_from_the_whole_distribution(both):
    """With its own defaults, the server would never go past its 40 likeliest tokens."""
    hosted, local = (uqlit.Trust(model, "exact", samples=150, max_new_tokens=3) for model in both)
    row = "Say anything.", "I like the"
    said = hosted.score(*row, positions=2)[0].tokens[2].rollouts
    (logprobs,) = local.model.next_token_logprobs([local.score(*row, positions=2)[0].model_answer])
    order = np.argsort(-logprobs[2])
    for top in (1, 40):
        likeliest = {local.model.tokenizer.decode(token) for token in order[:top]}
        p = np.exp(logprobs[2, order[:top]]).sum()
        assert np.mean([text in likeliest for text in said]) == pytest.approx(
            p, abs=3.5 * (p * (1 - p) / 150) ** 0.5
        )


def test_samples_share_requests_as_far_as_the_slots_allow():
    """Six samples are too many for four slots. Drawn three at a time, they are those drawn one by one."""
    together, apart = (uqlit.load_model("openai:smol", base_url=URL, concurrency=1) for _ in range(2))
    calls = [Call(as_chat("Say anything."), max_tokens=2, temperature=1, seed=seed) for seed in range(6)]
    texts = [reply.text for reply in together.server.ask_all("smol", calls)]
    assert together.usage.requests == 1 + 2 and len(set(texts)) > 1
    assert texts == [apart.server.ask("smol", call).text for call in calls]


@pytest.mark.slow
def test_distil_and_predict(run, tmp_path):
    command = ["distill", sample_path("train"), *HOSTED, "--backbone", SMALL, "--max-rows", 14, "--epochs", 1]
    assert run(*command, "--out", tmp_path / "student", "--concurrency", 1)[0] == 0
    assert "Usage: 0 requests" in run(*command, "--out", tmp_path / "again")[2]
    prediction = uqlit.load(tmp_path / "student").predict(
        ["Wonderful in every way.", "A terrible waste of money."]
    )
    assert prediction.predicted == ["positive", "negative"]


def test_trust(run, tmp_path):
    question = ["--prompt", "What is the capital of France?", "--max-new-tokens", 10, "--samples", 4]
    status, out, _ = run("trust", *question, *HOSTED, "--html", tmp_path / "answer.html")
    row = json.loads(out)
    assert (status, row["status"], row["exact"]) == (0, "ok", True) and "Paris" in row["response"]
    assert "".join(token["text"] for token in row["tokens"]) == row["response"]
    for token in row["tokens"][2:]:
        assert not any(text.startswith(row["response"][: token["start"]]) for text in token["rollouts"])
    assert (
        len(set(row["tokens"][0]["rollouts"])) > 1 and "Paris" in Path(tmp_path / "answer.html").read_text()
    )
