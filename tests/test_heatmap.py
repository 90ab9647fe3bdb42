"""What the heat map marks and says, on a loopback model whose answers are known."""

import json
import pickle
import re
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import uqlit
from providers import Provider, replies
from uqlit.trust.answers import ScoredAnswer, Token
from uqlit.trust.contradictions import marked, response_pairs, sentence_end
from uqlit.trust.estimators import estimate, sample_pairs, variance
from uqlit.trust.heatmap import to_html, to_terminal

TESTS = Path(__file__).parent
QUESTION = "What is the capital of France?"
FACTS = {
    "Paris": "France",
    "Lutetia": "France",
    "London": "England",
    "Seine": "French river",
    "Thames": "English river",
}


def geographer(chat, prefix):
    """Says "It is Paris. On the Seine.", and goes on with that after any words put in its mouth."""
    words = re.findall(r"\s*\w+|\.", "It is Paris. On the Seine.")
    said = len(re.findall(r"\w+|\.", prefix))
    return {words[said] if said < len(words) else "": 1.0}


def same_facts(first, second):
    facts = [[FACTS[word] for word in re.findall(r"\w+", text) if word in FACTS] for text in (first, second)]
    return float(facts[0] == facts[1])


@pytest.fixture(scope="module")
def server():
    with Provider("vllm") as provider:
        provider.toy = geographer
        yield provider


def scorer(server, judge=same_facts, **options):
    model = uqlit.load_model("openai:toy", base_url=server.url)
    return uqlit.Trust(model, judge, **{"samples": 2, "max_new_tokens": 10, **options})


@pytest.fixture(scope="module")
def london(server):
    return scorer(server).score(QUESTION, "It is London.")


@pytest.mark.parametrize(
    ("response", "positions", "words"),
    [
        ("It is Paris.", None, []),
        ("It is Lutetia.", None, []),  # no rollout has this word, but the judge takes it for Paris
        ("It is London.", None, ["London"]),
        ("It is Paris. On the Thames.", None, ["Thames"]),
        ("It is London. On the Thames.", None, ["London", "Thames"]),
        ("It is London. On the Seine.", "1,3,5", ["is London"]),  # it could be either word
        ("It is London. On the Thames.", ":2", ["is London."]),
    ],
)
def test_the_word_to_blame(response, positions, words, server):
    (answer,) = scorer(server).score(QUESTION, response, positions)
    assert answer.trust == 1
    assert answer.contradicted == words


def test_only_supplied_responses_are_compared_and_trust_stays():
    def letters(first, second):
        return len(set(first) & set(second)) / len(set(first) | set(second))

    with Provider("vllm") as torn:
        (written,) = scorer(torn, letters, samples=4).score(QUESTION)
        (supplied,) = scorer(torn, letters, samples=4).score(QUESTION, written.response)
    assert written.trust < 1
    assert [(t.trust, t.stderr) for t in supplied.tokens] == [(t.trust, t.stderr) for t in written.tokens]
    assert {token.agreement for token in written.tokens} == {None}
    first = supplied.tokens[0]
    assert first.agreement == pytest.approx(np.mean([letters(written.response, r) for r in first.rollouts]))


def test_each_row_gets_its_own_marks(server):
    responses = ["It is London.", None, "", "It is Paris. On the Thames."]
    with pytest.warns(UserWarning, match="empty answer"):
        scores = scorer(server).score([QUESTION] * 4, responses)
    assert [answer.contradicted for answer in scores] == [["London"], [], [], ["Thames"]]


def test_a_judge_that_fails_marks_nothing(server):
    with pytest.warns(UserWarning, match="judge failed"):
        (answer,) = scorer(server, lambda first, second: None).score(QUESTION, "It is London.")
    assert (answer.trust, answer.contradicted, answer.tokens[0].agreement) == (1, [], None)


@pytest.mark.parametrize(
    ("pieces", "blamed", "word"),
    [("In| |1|9|5|9|.", 3, "1959"), ("首都|是|伦敦|。", 2, "伦敦"), ("<b>| <i>|!", 1, "<i>")],
)
def test_a_mark_covers_one_whole_word_as_text(pieces, blamed, word):
    texts = pieces.split("|")
    ends = np.cumsum([len(text) for text in texts]).tolist()
    tokens = [Token(text, end - len(text), end, 1, rollouts=["x"]) for text, end in zip(texts, ends)]
    judged = (float(t > blamed) for t in range(len(tokens)))
    answer = marked(ScoredAnswer("?", "".join(texts), "ok", tokens), judged)
    assert answer.contradicted == [word]
    assert "<i>" not in to_html([answer])


@pytest.mark.parametrize(
    "sentence", ["It is 3.5 m.\n", "By J. Smith. ", "1. Yes\n", "Really? ", "是。", "Dr. No did it! "]
)
def test_where_a_sentence_ends(sentence):
    assert sentence_end(sentence + "More words.", 0) == len(sentence.rstrip())


def test_the_mark_needs_no_colour(london):
    assert "It is >>London<<." in repr(london)
    assert "It is >>London<<." in re.sub(r"\x1b\[[\d;]*m", "", to_terminal(london[0], colour=True))
    assert "2× Paris. On the Seine." in repr(london)
    html = london._repr_html_()
    assert "the rollouts contradict <b>“London”</b>" in html
    assert re.search(r'<span class="against"><span class="t"[^>]*> London<', html)


def test_every_heat_map_says_once_what_trust_does_not_measure(london):
    two = uqlit.TrustScores([london[0]] * 2, {})
    for text in (repr(two), two._repr_html_(), to_terminal(london[0])):
        assert " ".join(text.split()).count("does not measure whether an answer is right") == 1
        assert "uqlit.Check" in text


@pytest.mark.parametrize("name", ["scores.jsonl", "scores.parquet"])
def test_marks_are_saved_and_older_files_have_none(name, london, tmp_path):
    london.save(tmp_path / name)
    loaded = uqlit.TrustScores.load(tmp_path / name)
    assert loaded[0].contradicted == ["London"]
    assert loaded._repr_html_() == london._repr_html_()
    older = uqlit.TrustScores.load(TESTS / "stored" / "0.1" / name)
    assert {(token.agreement, token.contradicted) for token in older[0].tokens} == {(None, False)}


@pytest.mark.parametrize("name", ["scores.jsonl", "scores.parquet"])
def test_an_older_pickle_is_drawn_and_saved(name, tmp_path):
    with pytest.warns(DeprecationWarning):
        scores = pickle.loads((TESTS / "moved" / "objects-0.1.pickle").read_bytes())["scores"]
    assert "agreement" not in vars(scores[0].tokens[0])
    scores.save(tmp_path / name)
    loaded = uqlit.TrustScores.load(tmp_path / name)
    assert (repr(loaded), loaded._repr_html_()) == (repr(scores), scores._repr_html_())


@pytest.mark.parametrize("similarities", [[1, 0, 1], [1, 1, 1], [0, 0, 0], [1, 0.999, 1]])
def test_no_claim_of_exactness(similarities):
    pairs = sample_pairs(4, "chain")
    assert variance(np.array(similarities), pairs) <= 0
    token = Token("A", 0, 1, *estimate(similarities, pairs), rollouts=list("ABCD"))
    html = to_html([ScoredAnswer("?", "A", "ok", [token])])
    assert "± 0.00" not in html and "(error unknown)" in html


@pytest.mark.parametrize(
    ("response", "positions", "count"),
    [
        ("It is London.", 0, 1),
        ("It is London.", ":1", 1),
        ("London", None, 1),
        ("It is London.", "0,2", 0),
        ("It is London.", 1, 0),
        (None, 0, 0),
    ],
)
def test_position_0_alone_warns_once(response, positions, count, server):
    with warnings.catch_warnings(record=True, action="always") as caught:
        scorer(server).score([QUESTION] * 2, [response] * 2, positions)
    said = [str(warning.message) for warning in caught if warning.category is UserWarning]
    assert len(said) == count
    assert all("ignores the response" in text and "uqlit.Check" in text for text in said)


def test_the_command_warns_and_explains_once_for_many_chunks(run, server, tmp_path, monkeypatch):
    rows = tmp_path / "in.jsonl"
    rows.write_text((json.dumps({"prompt": QUESTION, "response": "It is London."}) + "\n") * 65)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("NO_COLOR", "1")
    flags = "--model openai:toy --judge exact --samples 2 --positions 0 --concurrency 4 --no-cache".split()
    with warnings.catch_warnings(action="always"):
        status, out, err = run("trust", rows, *flags, "--base-url", server.url)
    assert (status, err.count("ignores the response"), err.count("uqlit check")) == (0, 1, 1)
    assert (out.count("\n>>It is London.<<\n"), out.count("uqlit.Check")) == (65, 1)


def test_a_position_adds_six_pairs_at_most():
    token = Token("A", 0, 1, 1, rollouts=list("BCDEFGHIJK"))
    assert len(list(response_pairs(ScoredAnswer("?", "A", "ok", [token])))) == 6


def test_a_dry_run_counts_the_requests_of_a_hosted_judge(run):
    flags = "--model openai:toy --judge openai:toy --samples 4 --response".split()
    with Provider("openai", replies) as provider:
        command = ["trust", "--prompt", "Who?", *flags, "It was Lamarck", "--base-url", provider.url]
        planned = int(re.search(r"about (\d+) requests", run(*command, "--dry-run")[1])[1])
        assert not provider.requests
        assert run(*command)[0] == 0
    rated = [r for r in provider.requests if "Lamarck\n" in r["messages"][-1]["content"]]
    assert planned == 3 * (4 + 3 + 4)  # at each word: rollouts, their pairs, and the response against each
    assert rated and provider.count <= planned


def test_checked_answers_are_not_taken_for_trust_scores(tmp_path):
    path = tmp_path / "checked.jsonl"
    path.write_text(json.dumps({"prompt": "Who?", "uqlit": {"kind": "check", "format": 1}}))
    with pytest.raises(uqlit.InputError, match="holds checked answers.*distill-check"):
        uqlit.TrustScores.load(path)
