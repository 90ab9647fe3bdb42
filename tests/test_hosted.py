"""Labels, rollouts and judges through a loopback mock of each provider."""

import asyncio
import warnings

import numpy as np
import pytest

import uqlit
from providers import OWNERS, Provider, error
from uqlit.data.task import Prompt
from uqlit.trust.judges import Pair

QUESTION = "Who proposed natural selection?"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def connect(server, **options):
    return uqlit.load_model("openai:toy", base_url=server.url, **options)


def ask(server, labels, answer="", text="Hello.", **options):
    logprobs, status = connect(server, **options).label_logprobs([Prompt("", text, "", answer)], labels)
    return np.exp(logprobs[0]), status[0]


def without_lists(choice):
    choice["logprobs"] = None


@pytest.mark.parametrize("kind", OWNERS)
def test_labels_of_several_tokens_and_shared_beginnings(kind):
    said = {"not| spam": 0.3, "not| sure": 0.1, "spam": 0.25, "spam| link": 0.15, "Soci|ety| &| Culture": 0.2}
    with Provider(kind, lambda chat: said) as server:
        probs, status = ask(server, [reply.replace("|", "") for reply in said])
    np.testing.assert_allclose(probs, list(said.values()))
    assert status == "ok"


@pytest.mark.parametrize("kind", ["openai", "vllm"])
def test_spellings_are_summed(kind):
    said = {"Positive": 0.3, " positive": 0.2, "POS|ITIVE": 0.1, "negative|.": 0.2, "positively": 0.2}
    with Provider(kind, lambda chat: said) as server:
        np.testing.assert_allclose(ask(server, ["positive", "negative"])[0], [0.6, 0.2])


@pytest.mark.parametrize("opening", ["**|", "It| is|:|", "It| is| **|"])
def test_the_label_is_read_after_a_preamble(opening):
    with Provider("openai", lambda chat: {f"{opening} good": 0.7, f"{opening} bad": 0.3}) as server:
        np.testing.assert_allclose(ask(server, ["good", "bad"], "It is")[0], [0.7, 0.3])


def test_a_label_split_inside_a_character():
    def edit(choice):
        top = [
            {"token": "\\x", "bytes": list(c.encode()[:2]), "logprob": np.log(p)}
            for c, p in (("好", 0.7), ("差", 0.3))
        ]
        choice["logprobs"]["content"] = [{**top[0], "top_logprobs": top}]

    with Provider(edit=edit) as server:
        np.testing.assert_allclose(ask(server, ["好", "差"])[0], [0.7, 0.3])


@pytest.mark.parametrize("marker", [[], [{"token": "negative", "bytes": None, "logprob": -9999.0}]])
def test_a_missing_label_is_reported_and_not_zero(marker, task):
    def edit(choice):
        choice["logprobs"]["content"][0]["top_logprobs"][2:] = marker

    said = {"positive": 0.9, "Sure": 0.06, "negative": 0.04}
    with (
        Provider(model=lambda chat: said, edit=edit) as server,
        pytest.warns(UserWarning, match="top tokens"),
    ):
        prediction = uqlit.PromptEnsemble(connect(server), task).predict(["Fine."])
    assert prediction.status == ["bounded"] and prediction.probs[0, 0] == pytest.approx(0.02 / 0.92)


@pytest.mark.parametrize("how", ["withheld", "refused"])
def test_without_logprobs_labels_are_counted(how):
    def fault(request, _):
        return how == "refused" and "logprobs" in request and error(403, "You may not request logprobs.")

    with Provider(model=lambda chat: {"Good|.": 0.8, "bad": 0.2}, edit=without_lists, fault=fault) as server:
        probs, status = ask(server, ["good", "bad", "ugly"], label_samples=100)
    assert status == "sampled" and probs[0] == pytest.approx(0.8, abs=0.12) and 0 < probs[2] < 0.01
    assert len({r["seed"] for r in server.requests if "logprobs" not in r}) >= 100


def test_a_shorter_list_and_another_length_field_are_learned_once(task, sample):
    def fault(request, _):
        if "max_tokens" in request:
            return error(400, "Unsupported parameter: 'max_tokens' is not supported with this model.")
        return request["top_logprobs"] > 5 and error(400, "top_logprobs must be less than or equal to 5")

    with Provider("other", fault=fault) as server:
        assert set(uqlit.PromptEnsemble(connect(server), task).predict(sample.text[:2]).status) == {"ok"}
    assert len(server.requests) == 18 + 2


def test_odd_rows_get_a_status_and_the_run_goes_on(task):
    def reply(message, finish):
        return 200, {
            "choices": [{"message": message, "finish_reason": finish, "logprobs": {"content": None}}]
        }

    odd = {
        "refused": reply({"content": None, "refusal": "No."}, "stop"),
        "filtered": reply({"content": None}, "content_filter"),
        "no_reply": reply({"content": ""}, "length"),
        "no_label": reply({"content": "I would rather not."}, "stop"),
        "AZURE": error(400, "The response was filtered", "content_filter"),
        "failed": error(500, "Cannot parse this"),
    }

    def fault(request, _):
        text = request["messages"][-1]["content"]
        if len(text) > 2000:
            return error(400, "Too many tokens", "context_length_exceeded")
        return next((response for word, response in odd.items() if word in text), None)

    with Provider(fault=fault) as server:
        teacher = uqlit.PromptEnsemble(connect(server, concurrency=1), task.single_prompt(0))
        prediction = teacher.predict(["Good.", *odd, "", "Long. " * 1000, "Good."])
    expected = [
        "ok",
        "refused",
        "filtered",
        "no_reply",
        "no_label",
        "filtered",
        "failed",
        "empty",
        "truncated",
        "ok",
    ]
    assert prediction.status == expected
    assert np.isnan(prediction.probs[1:-2]).all() and np.isfinite(prediction.probs[[0, -2, -1]]).all()


@pytest.mark.parametrize(("kind", "echo"), [("vllm", False), ("llama.cpp", True), ("llama.cpp", False)])
def test_true_continuations(kind, echo):
    with Provider(kind, echo=echo) as server:
        server.slots = 20
        (answer,) = uqlit.Trust(connect(server), "exact", samples=40).score(QUESTION)
    assert answer.exact and [token.text for token in answer.tokens] == [
        "It",
        " was",
        " Charles",
        " Darwin",
        ".",
    ]
    assert set(answer.tokens[2].rollouts) == {" Charles Darwin.", " Alfred Wallace."}
    assert answer.tokens[2].trust == pytest.approx((0.6**2 + 0.25**2) / 0.85**2, abs=0.2)
    assert [token.trust for token in answer.tokens[3:]] == [1, 1]
    assert all((r["top_p"], r["top_k"], r["min_p"]) == (1, 0, 0) for r in server.requests)
    seeds = [r["seed"] + i for r in server.served for i in range(r.get("n", 1))]
    assert len(set(seeds)) == len(seeds)


@pytest.mark.parametrize("echo", [True, False])
def test_a_model_that_really_repeats_itself(echo):
    with Provider("llama.cpp", lambda chat: {"ha| ha| ha| ha": 1}, echo=echo) as server:
        (answer,) = uqlit.Trust(connect(server), "exact", samples=2).score("Laugh.")
    assert [token.rollouts[0] for token in answer.tokens] == ["ha ha ha ha", " ha ha ha", " ha ha", " ha"]


def test_a_request_to_continue_is_marked_and_not_doubled():
    with Provider("openai") as server:
        trust = uqlit.Trust(connect(server), "exact", samples=12)
        with pytest.warns(UserWarning, match="approximate"):
            scores = trust.score(QUESTION)
        assert trust.score(QUESTION, positions=0)[0].exact
    assert not scores[0].exact and "approximate" in repr(scores) and "approximate" in scores._repr_html_()
    assert " Charles Darwin." in scores[0].tokens[2].rollouts
    assert not any("It was" in text for text in scores[0].tokens[2].rollouts)


@pytest.mark.parametrize(("kind", "words"), [("ollama", "top 40"), ("other", "top tokens only")])
def test_truncation_is_never_silent(kind, words):
    with Provider(kind) as server, pytest.warns(UserWarning, match=words):
        (answer,) = uqlit.Trust(connect(server), "exact").score(QUESTION, positions=0)
    assert answer.exact == (kind == "other")


def test_supplied_answers_and_servers_without_tokens_are_cut_into_words():
    texts = [None, " It was  🦎,\nI think. ", "", None]
    with Provider("vllm", edit=without_lists) as server:
        scores = uqlit.Trust(connect(server), "exact", samples=2).score([QUESTION] * 3 + [" "], texts)
    assert [answer.status for answer in scores] == ["ok", "ok", "empty_answer", "empty"]
    assert all("".join(token.text for token in answer.tokens) == answer.response for answer in scores)
    begun = [r["messages"][-1]["content"] for r in server.requests if r.get("continue_final_message")]
    assert begun and all(text == text.rstrip() != "" for text in begun)


def test_one_filtered_rollout_leaves_its_answer_unscored():
    def fault(request, number):
        return (
            "bad" in request["messages"][0]["content"]
            and "logprobs" not in request
            and error(400, "", "content_filter")
        )

    with Provider(fault=fault) as server:
        scores = uqlit.Trust(connect(server), "exact").score(["bad", QUESTION], positions=0)
    assert [answer.status for answer in scores] == ["filtered", "ok"] and np.isnan(scores.trust[0])


def test_repeated_prompts_and_other_seeds_draw_new_samples():
    with Provider() as server:
        model = connect(server)
        twice = uqlit.Trust(model, "exact", samples=20).score([QUESTION] * 2, positions=0)
        other = uqlit.Trust(model, "exact", samples=20, seed=1).score(QUESTION, positions=0)
    assert len({tuple(answer.tokens[0].rollouts) for answer in [*twice, *other]}) == 3


@pytest.mark.parametrize("kind", ["openai", "vllm"])
def test_a_judge_by_name_shares_the_server(kind):
    with Provider(kind) as server:
        model = connect(server)
        found = uqlit.Trust(model, "openai:toy").judge.similarity([Pair("Who?", "Darwin", "Wallace")])
    assert found == pytest.approx([(0.25 + 2 * 0.1 + 3 * 0.1 + 4 * 0.05) / 4])
    assert model.usage.requests == len(server.requests) and model.usage.input_tokens > 0


def test_baselines_from_top_lists():
    class Judge:
        def similarity(self, pairs):
            return np.zeros(len(pairs))

        entails = similarity

    with Provider() as server:
        trust = uqlit.Trust(connect(server), Judge())
        scores = trust.score([QUESTION] * 2, [None, "Darwin."], positions=0)
        table = uqlit.baselines.compare(trust, scores, positions=0, vocab_size=1000)
    assert table.msp[0] == pytest.approx(0.85) and table.topk_entropy[0] == pytest.approx(0.4227, abs=1e-3)
    assert np.isnan([table.entropy[0], table.msp[1]]).all() and table.semantic_entropy.notna().all()


def test_a_tenth_of_requests_failing_changes_nothing(task, sample):
    def results(server):
        model = connect(server)
        teacher = uqlit.PromptEnsemble(model, task).fit(sample.text, sample.label)
        return teacher.members(sample.text).tolist(), uqlit.Trust(model, "exact").score(
            [QUESTION] * 3
        ).answers

    def flaky(_, number):
        return number % 10 == 1 and error(429 if number % 20 == 1 else 500, "Try again")

    with Provider() as clean, Provider(fault=flaky) as faulty:
        assert results(faulty) == results(clean)
    assert faulty.count > 1.1 * clean.count


def test_the_limit_on_concurrency_holds_inside_an_event_loop(task, sample):
    async def cell(server):  # Jupyter runs every cell inside a loop
        return uqlit.PromptEnsemble(connect(server, concurrency=3), task).predict(sample.text[:4])

    with Provider(latency=0.03) as server, warnings.catch_warnings(action="error", category=UserWarning):
        assert len(asyncio.run(cell(server))) == 4
    assert server.most_busy == 3


def test_a_slow_server_times_out():
    with Provider(latency=0.5) as server:
        model = connect(server, timeout=0.05)
        model.server.connection.client.max_retries = 1
        with pytest.raises(uqlit.InputError, match="did not answer within"):
            uqlit.Trust(model, "exact").score(QUESTION)
    assert len(server.requests) == 2
