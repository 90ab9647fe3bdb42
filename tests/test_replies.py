"""Only a reply that is known to be good is scored or cached, and servers' habits do not change a result."""

import json
from pathlib import Path

import numpy as np
import pytest

import uqlit
from providers import ANSWERS, Provider, ending, error, rejecting, replies, thinking_apart
from uqlit.core.cache import Cache, key_of
from uqlit.data.task import Prompt
from uqlit.models.hosted.dialects import dialect_of_host
from uqlit.models.hosted.labels import label_in
from uqlit.trust.judges import ModelJudge, Pair

QUESTION = "Who proposed natural selection?"
DARWIN = "It was Charles Darwin."
RATING = (0.25 + 2 * 0.1 + 3 * 0.1 + 4 * 0.05) / 4  # the mock judge's
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def connect(server, name="toy", /, **options):
    return uqlit.load_model(f"openai:{name}", base_url=server.url, **options)


def trust(model, response=None, positions=0):
    return uqlit.Trust(model, "exact").score(QUESTION, response, positions=positions)[0]


def labels(model, names, answer=""):
    logprobs, (status,) = model.label_logprobs([Prompt("", "Hello.", "", answer)], names)
    return np.exp(logprobs[0]), status


def thinks(opening="<think>|Hm|.|</think>|\n\n|", model=replies):
    return lambda chat: {opening + reply: p for reply, p in model(chat).items()}


class Judge:
    def similarity(self, pairs):
        return np.zeros(len(pairs))

    entails = similarity


@pytest.fixture(scope="module")
def shared():
    with Provider() as running:
        yield running


@pytest.fixture
def server(shared):
    shared.fault = shared.edit = None
    shared.requests.clear()
    return shared


def test_a_bad_reply_is_not_scored_and_is_asked_for_again(server):
    bad = [
        (ending("error"), "failed"),
        (ending("error", "It was"), "failed"),
        (ending("abort", "It was"), "failed"),
        (ending("insufficient_system_resource", ""), "failed"),
        (ending("tool_calls", tool_calls=[{"id": "a"}]), "failed"),
        (ending("stop", "", tool_calls=[{"id": "a"}]), "failed"),
        (ending("stop"), "failed"),
        (ending(None, ""), "failed"),
        (ending("stop", 7), "failed"),
        (ending("stop", [{"type": "image_url"}]), "failed"),
        (lambda choice: choice.update(error={"message": "Gone."}), "failed"),
        (dict.clear, "failed"),
        (ending("content_filter: PROHIBITED_CONTENT"), "filtered"),
        (ending("SAFETY", "It was"), "filtered"),
        (ending("stop", refusal="No."), "refused"),
        (ending("stop", [{"type": "refusal", "refusal": "No."}]), "refused"),
        (ending("length"), "no_reply"),
        (ending("length", "\n"), "no_reply"),
        (ending("length", "<think>Who was"), "no_reply"),
        (ending("length", "\n[THINK]Who was"), "no_reply"),
        (ending("length", "<think>Hm.</think>\n"), "no_reply"),
        (ending("length", "\n", reasoning_content="Who was"), "no_reply"),
        (ending("stop", "", reasoning="Who was it?"), "no_reply"),
        (ending("length", [{"type": "thinking", "thinking": []}]), "no_reply"),
    ]
    model = connect(server, label_samples=1)
    for server.edit, status in bad:
        rolled, written = trust(model, DARWIN), trust(model)
        checked = uqlit.Check(model, "exact").score(QUESTION, DARWIN)[0]
        probs, of_labels = labels(model, ["good", "bad"])
        assert [rolled.status, written.status, checked.status, of_labels] == [status] * 4
        assert np.isnan([rolled.trust, written.trust, checked.confidence, *probs]).all()
    assert model.cache.added == 0
    server.edit = None
    assert trust(model, DARWIN).status == "ok"


def test_a_good_reply_is_read_however_it_comes(server):
    parts = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Dar"}, "win."]
    good = [
        *[(ending(name, "Darwin."), "Darwin.", True) for name in ("STOP", "eos", "end_turn", None)],
        (ending("MAX_TOKENS", "Dar"), "Dar", False),
        (ending("stop", parts), "Darwin.", True),
        (ending("stop", "Darwin \ud83e"), "Darwin �", True),
        (ending("stop", "Darwin.", reasoning_content="Hm."), "Darwin.", True),
        (ending("stop", "Hm.\n</think>\n\nDarwin."), "Darwin.", True),
        (ending("stop", "<|channel|>analysis<|message|>Hm<|channel|>final<|message|>Yes"), "Yes", True),
        (ending("stop", "Write <think> and </think>\n"), "Write <think> and </think>\n", True),
        (lambda choice: choice.update(message={"content": "Darwin."}, logprobs=[1]), "Darwin.", True),
    ]
    model = connect(server)
    for seed, (server.edit, text, finished) in enumerate(good):
        scorer = uqlit.Trust(model, "exact", seed=seed)
        (fresh,) = scorer.score(QUESTION, positions=0)
        sent = len(server.requests)
        (cached,) = scorer.score(QUESTION, positions=0)
        assert (fresh.status, fresh.response, fresh.finished) == ("ok", text, finished)
        assert cached.tokens == fresh.tokens and len(server.requests) == sent


def test_samples_that_are_all_empty_do_not_agree(server):
    server.edit = ending("stop", "")
    assert trust(connect(server), DARWIN).status == "empty_answer"


def test_only_the_failed_sample_is_asked_for_again(server):
    server.edit = lambda choice: choice["index"] == 2 and choice.update(error={"message": "Gone\naway."})
    model = connect(server)
    with pytest.warns(UserWarning, match='broke off a reply: "Gone away."'):
        assert trust(model, DARWIN).status == "failed"
    server.edit = None
    assert trust(model, DARWIN).tokens[0] == trust(connect(server), DARWIN).tokens[0]
    assert [request.get("n") for request in server.requests] == [6, None, 6]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"error": {"message": "No credit\nleft", "code": 402}}, "quota"),
        ({"error": {"message": "The upstream is gone"}}, "The upstream is gone"),
        ({"error": "Unexpected \ud83e endpoint"}, "Unexpected . endpoint"),
        ([{"error": {"message": "Bad field", "code": 400}}], "Bad field"),
        ({"object": "error", "message": "Not loaded"}, "Not loaded"),
        ("<html>\nAccès refusé\n</html>".encode("latin-1"), "Acc.s refus.*Check the base URL"),
        (b"", "Check the base URL"),
        ([], "Check the base URL"),
        ({"choices": "none"}, "Check the base URL"),
    ],
)
def test_an_error_with_the_status_200_is_one_line_of_the_server_s_words(server, body, words):
    server.fault = lambda *_: (200, body)
    with pytest.raises(uqlit.InputError, match=words) as caught:
        trust(connect(server))
    assert "\n" not in str(caught.value) and len(server.requests) == 1


def test_a_rate_limit_with_the_status_200_is_waited_out(server):
    limits = [{"code": 429}, {"message": "Rate limit reached"}, {"code": "503"}, {"type": "overloaded_error"}]
    server.fault = lambda *_: limits and (200, {"error": limits.pop()})
    assert trust(connect(server)).status == "ok" and not limits


def test_a_page_in_place_of_a_reply_fails_only_its_row(server):
    server.fault = lambda request, _: "Odd" in request["messages"][0]["content"] and (200, b"\xff<html>")
    scores = uqlit.Trust(connect(server, concurrency=1), "exact").score([QUESTION, "Odd?"], positions=0)
    assert [answer.status for answer in scores] == ["ok", "failed"]


@pytest.mark.parametrize(
    "listing",
    [{"data": ["toy"]}, {"data": 3}, ["toy"], {"data": [{"owned_by": []}]}, {"error": "No"}, b"\xff"],
)
def test_a_list_of_models_that_cannot_be_read_means_an_unknown_server(server, listing, monkeypatch):
    monkeypatch.setattr(server, "list_models", lambda: (200, listing))
    assert connect(server).dialect.name == "other"


def test_only_azure_s_own_service_is_taken_for_openai():
    assert dialect_of_host("mine.openai.azure.com") == "openai"
    assert dialect_of_host("mine.cognitiveservices.azure.com") == "openai"
    assert dialect_of_host("mine.westeurope.cloudapp.azure.com") is None
    assert dialect_of_host("mine.eastus.inference.ml.azure.com") is None


@pytest.mark.parametrize(
    ("text", "label", "named"),
    [
        ("Данных мало.", "да", False),
        ("Noël…", "no", False),
        ("Noe\u0308l", "noe", False),
        ("No-one knows", "no", False),
        ("नहीं", "नह", False),
        ("1.5", "1", False),
        ("1,000", "1", False),
        ("10", "1", False),
        ("Да, конечно", "да", True),
        ("_No_", "no", True),
        ("No—never", "no", True),
        ("1. Poor", "1", True),
        ("4/5", "4", True),
        ("正面的", "正面", True),
        ("긍정입니다", "긍정", True),
    ],
)
def test_a_label_is_a_whole_word_or_number(text, label, named):
    assert (label_in(text, "", [label]) == 0) == named


@pytest.mark.parametrize(
    ("kind", "opening", "edit"),
    [
        ("openai", "<think>|</think>|", None),
        ("other", "<|think|>\n\n|</|think|>\n\n|", None),
        ("vllm", "<think>|\n\n|</think>|\n\n|", None),
        ("llama.cpp", "<think></think>|", None),
        ("ollama", "<think>|bad|</think>|\n|", thinking_apart),
    ],
)
def test_the_label_is_read_after_the_thinking(kind, opening, edit):
    with Provider(kind, thinks(opening, lambda chat: {"good": 0.7, "bad": 0.3}), edit=edit) as server:
        probs, status = labels(connect(server), ["good", "bad"])
        counted = labels(connect(server, extra={"logprobs": None}), ["good", "bad"])
    assert status == "ok" and probs == pytest.approx([0.7, 0.3]) and counted[1] == "sampled"


def test_labels_are_counted_if_their_tokens_are_illegible():
    def edit(choice):
        for step in (choice["logprobs"] or {"content": []})["content"]:
            step["top_logprobs"] = [{"token": "�", "bytes": [239, 191, 189], "logprob": -0.1}]

    with Provider("ollama", lambda chat: {"好": 1}, edit=edit) as server:
        probs, status = labels(connect(server), ["好", "差"])
    assert status == "sampled" and probs[0] > 0.9


@pytest.mark.parametrize(
    ("model", "edit"),
    [(replies, None), (thinks(), None), (thinks(), thinking_apart)],
    ids=["plain", "marks", "field"],
)
def test_token_scores_leave_out_the_thinking_and_the_stop_token(model, edit):
    with Provider("vllm", model, edit=edit) as server:
        scorer = uqlit.Trust(connect(server), Judge(), answer_temperature=0)
        scores = scorer.score(QUESTION, positions=0)
        table = uqlit.baselines.compare_tokens(scorer, scores)
        first = uqlit.baselines.compare(scorer, scores, positions="sentences")
    assert scores[0].response == DARWIN and scores[0].model_answer.logprob == pytest.approx(np.log(0.6))
    assert table.msp.tolist() == pytest.approx([0.85, 1, 0.6 / 0.85, 1, 1])
    assert first.msp[0] == pytest.approx(0.85)
    assert set(scores[0].tokens[0].rollouts) <= {reply.replace("|", "") for reply in ANSWERS}


@pytest.mark.parametrize("kind", ["vllm", "llama.cpp"])
def test_ratings_behind_a_template_that_trims(kind):
    with Provider(kind, trims=True) as server:
        assert ModelJudge(connect(server)).similarity([Pair("Who?", "A", "B")]) == pytest.approx([RATING])
    assert len(server.requests) == 3


def test_a_trimmed_space_that_the_model_seldom_writes():
    def model(share):
        return lambda chat: {
            "Rating:| **": 1 - share,
            "Rating:| |1": 0.75 * share,
            "Rating:| |2": 0.25 * share,
        }

    with Provider("vllm", model(0.4), trims=True) as server:
        assert labels(connect(server), ["1", "2"], "Rating:")[0] == pytest.approx([0.3, 0.1])
    with Provider("vllm", model(1e-6), trims=True) as server:
        assert labels(connect(server), ["1", "2"], "Rating:")[1] == "no_label"


@pytest.mark.parametrize(
    ("name", "model", "edit"),
    [("openai/gpt-oss-20b", replies, None), ("toy", thinks(), thinking_apart), ("toy", thinks(), None)],
)
def test_a_model_that_starts_afresh_is_approximate(name, model, edit):
    with Provider("vllm", model, edit=edit, restarts=True) as server:
        answer = trust(connect(server, name), DARWIN, positions=None)
        begun = [request for request in server.requests if "continue_final_message" in request]
        rating = ModelJudge(connect(server, name)).similarity([Pair("Who?", "A", "B")])
    assert (answer.status, answer.exact) == ("ok", False) and len(begun) <= 2
    assert " Charles Darwin." in answer.tokens[2].rollouts and rating == pytest.approx([RATING])


def test_a_begun_reply_that_is_rejected_is_asked_for_in_words():
    fault = rejecting("continue_final_message", "Assistant response prefill cannot go with thinking.")
    with Provider("llama.cpp", fault=fault) as server:
        answer = trust(connect(server), DARWIN, positions=2)
    assert (answer.status, answer.exact) == ("ok", False) and " Charles Darwin." in answer.tokens[2].rollouts


def one_of_two(request, _):
    both = "temperature" in request and "top_p" in request
    return both and error(400, "Give `temperature` or `top_p`, and not both.")


def no_seed_or_lists(request, _):
    unknown = [f'Unknown name "{name}".' for name in ("seed", "logprobs") if name in request]
    return unknown and (400, [error(400, "\n".join(unknown), 400)[1]])


@pytest.mark.parametrize(
    ("kind", "fault", "left_out"),
    [
        (
            "vllm",
            rejecting("chat_template_kwargs", "chat_template is not for Mistral"),
            "chat_template_kwargs",
        ),
        ("other", one_of_two, "top_p"),
        ("other", no_seed_or_lists, "seed"),
        ("other", rejecting("temperature", "temperature is deprecated"), "temperature"),
        ("other", rejecting("seed", "[{'loc': ['body', 'seed'], 'msg': 'Extra input'}]", 422), "seed"),
    ],
)
def test_a_field_of_our_own_that_is_rejected_is_left_out(kind, fault, left_out):
    with Provider(kind, fault=fault) as server:
        (answer,) = uqlit.Trust(connect(server), "exact", answer_temperature=1).score(QUESTION, positions=0)
    assert (answer.status, answer.exact) == ("ok", True) and len(server.served) == 2 and server.count <= 6
    assert all(left_out not in request for request in server.served)
    assert all(request.get("temperature") == 1 for request in server.served) == (left_out != "temperature")


def test_a_field_that_matters_is_not_left_out_silently():
    with Provider("vllm", fault=rejecting("top_k", "top_k must be -1 or above 0")) as server:
        with pytest.warns(UserWarning, match="top tokens only"):
            trust(connect(server))
        with pytest.raises(uqlit.InputError, match="top_k must be.*--extra"):
            trust(connect(server, extra={"top_k": 0}))
        server.fault = rejecting("temperature", "temperature must be 1")
        with pytest.raises(uqlit.InputError, match="temperature must be.*--extra"):
            uqlit.Trust(connect(server), "exact", temperature=0.5).score(QUESTION)


@pytest.mark.parametrize(
    ("kind", "fault", "samples", "rejected"),
    [
        ("openai", None, [6], 0),
        ("vllm", None, [6], 0),
        ("llama.cpp", None, [3, 3], 1),
        ("ollama", None, [1] * 6, 0),
        ("openai", rejecting("n", "Only one candidate, please."), [1] * 6, 1),
        ("openai", rejecting("n", "Not implemented", 501), [1] * 6, 1),
    ],
)
def test_check_sends_a_prompt_as_seldom_as_the_server_allows(kind, fault, samples, rejected, server):
    prompts = [f"Who was it, {n}?" for n in range(3)]
    expected = uqlit.Check(connect(server), "exact").score(prompts)
    with Provider(kind, fault=fault) as other:
        scores = uqlit.Check(connect(other), "exact").score(prompts)
    assert [request.get("n", 1) for request in other.served] == [1] * 3 + samples * 3
    assert other.count == len(other.served) + rejected
    assert [answer.samples for answer in scores] == [answer.samples for answer in expected]


def test_a_server_that_ignores_n_is_asked_for_the_rest():
    with Provider("ollama") as server:
        scores = uqlit.Check(connect(server, server="vllm"), "exact").score(["Who?", "And who?"])
    assert [len(answer.samples) for answer in scores] == [6, 6] and server.count == 14
    assert len({request["seed"] for request in server.requests}) == 14
    assert sum("n" in request for request in server.requests) == 1


def test_an_unknown_server_cannot_give_its_samples_one_seed():
    with Provider("other") as server:
        trust(connect(server), DARWIN)
    assert [(request["n"], "seed" in request) for request in server.requests] == [(6, False)]


def test_tool_results_are_sent_as_text(server):
    chat = [
        {"role": "user", "content": "Who?"},
        {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "search"}}]},
        {"role": "tool", "tool_call_id": "a", "content": "Darwin did."},
    ]
    assert uqlit.Trust(connect(server), "exact").score([chat])[0].status == "ok"
    messages = [message for request in server.requests for message in request["messages"]]
    assert {message["role"] for message in messages} == {"user", "assistant"}
    assert all("Darwin did." in request["messages"][0]["content"] for request in server.requests)


def test_what_release_0_1_cached_is_used_unless_it_is_a_failure(server):
    """tests/stored_replies.json has the calls and the replies that 0.1 cached for `trust(model, DARWIN)`."""
    cache = Cache()
    for call, kept in json.loads((Path(__file__).parent / "stored_replies.json").read_text()):
        cache.put({key_of("chat", server.url, "toy", "openai", call, {}): kept})
    model = connect(server, cache=cache)
    rollouts = trust(model, DARWIN).tokens[0].rollouts
    assert rollouts[:4] == ["Plain.", "In parts.", "Half �", "After thinking."] and all(rollouts[4:])
    assert [request["n"] for request in server.requests] == [2]
    assert trust(model, DARWIN).tokens[0].rollouts == rollouts and len(server.requests) == 1
