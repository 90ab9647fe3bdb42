"""Sentences, contexts, passed samples and logged log-probabilities in `Check` and its students."""

import json
import random
import time

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import uqlit
from providers import Provider, error
from tiny import tiny_model
from uqlit.checking.confidence import confidence_of
from uqlit.checking.scores import CheckedAnswer
from uqlit.checking.sentences import with_agreement, with_sentences, with_support
from uqlit.trust.local_judges import as_judge
from uqlit.trust.sentences import split_sentences

POLICY = (
    "Customers may return any item within 30 days. Sale items cannot be returned.",
    "Shipping is free on orders over $50. Express shipping costs $12.99 and arrives in two days.",
    "We do not ship to Canada. Email help@acme.com.",
)


def split(text):
    return [text[start:end] for start, end in split_sentences(text)]


@pytest.mark.parametrize(
    "pieces",
    [
        ["Mr. Ng, Ph.D., paid $3.50 at 3 p.m. on St. Mark's.", " ", "The U.S. Army won."],
        ["It blows at 12 km/h.", " ", "It weighs approx. 5 kg.[2]", " ", "**Good.**"],
        ["Steps:", "\r\n", "1. Open it.", " ", "Wait.", "\n", "2. Send", "\n  ", "- now"],
        ["1. Open it.", " ", "2. Close it."],
        ["😀 退款需要30天。", "", "2天不够！", "", "他说：“好的。”"],
        ["This line is\nwrapped here.", "\n", "apples", "\n", "pears"],
    ],
)
def test_sentences_have_exact_places(pieces):
    assert split("".join(pieces)) == pieces[::2]


def test_json_is_divided_into_fields():
    text = 'Here:\n```json\n{"a": "One. Two.", "b": {"c": [1, 2]}, "d": [{"é": null}]}\n```\nDone.'
    assert split(text) == ["Here:", '"a": "One. Two."', '"c": [1, 2]', '"é": null', "Done."]
    assert split('{"a": 1, "b": "It was cu') == ['"a": 1', '"b": "It was cu']
    assert split('["x", "y"]') == ['"x"', '"y"']


def test_any_text_is_divided_in_order_and_loses_no_word():
    rng = random.Random(0)
    parts = [*'{}[]":,.!。\n\r \t*-1é😀\ud800\x00\u2028', "```", "Dr. ", "It is", "退款", "1. ", '"a": ']
    for _ in range(1000):
        text = "".join(rng.choices(parts, k=rng.randrange(20)))
        places = [place for span in split_sentences(text) for place in span]
        assert places == sorted(places) and all(piece == piece.strip() != "" for piece in split(text))
        assert "".join(split(text)).count("It is") == text.count("It is")


@pytest.mark.parametrize("unit", ["退款。", "1. ", '{"a":', "[", ': ["', " ", "word "])
def test_a_long_text_is_divided_quickly(unit):
    start = time.process_time()
    split_sentences(unit * (100_000 // len(unit)))
    assert time.process_time() - start < 3


@pytest.fixture(scope="module")
def judge():
    return as_judge()


def scored(judge, response, passages, prompt="Why?"):
    row = with_sentences(CheckedAnswer(prompt, response, "ok"))
    return with_support(judge, [row], [passages])[0]


@pytest.mark.parametrize(
    ("true", "false", "question"),
    [
        ("You can return items within 30 days.", "You can return items within 2 days.", ""),
        ("Express shipping costs $12.99.", "Express shipping costs $50.", ""),
        ("Sale items can't be returned.", "Sale items can be returned.", ""),
        ("You can email us at help@acme.com.", "You can email us at sales@acme.com.", ""),
        ('{"express_price": "$12.99"}', '{"express_price": "$19.99"}', ""),
        ("No.", "Yes.", "Do you ship to Canada?"),
        ("Canada", "Mexico", "Where do you not ship?"),
    ],
)
def test_support_tells_a_true_claim_from_a_false_one(judge, true, false, question):
    right, wrong = (scored(judge, response, POLICY, question) for response in (true, false))
    assert right.support > 0.5 and wrong.support < 0.25
    assert all(part in " ".join(POLICY) for part in wrong.sentences[0].passage.split(" … "))


def test_a_script_that_the_judge_cannot_read_is_compared_by_its_words(judge):
    with pytest.warns(UserWarning, match="multilingual judge"):
        row = scored(judge, "退款需要30天。退款需要2天。", ("本店退款一般需要30天。",))
    assert row.sentences[0].support > 0.4 > 0.1 > row.sentences[1].support


def test_fields_are_compared_with_those_of_the_same_name(judge):
    samples = ['{"city": "London", "born": 1815.0, "name": "Ada"}', '{"name": "Ada", "born": 1815}']
    row = CheckedAnswer("Who?", '{"name": "Ada", "born": 1815, "city": "Rome"}', "ok", samples=samples)
    name, born, city = with_agreement(judge, with_sentences(row), [0, 0]).sentences
    assert name.agreement == born.agreement == 1 and city.agreement < 0.25
    assert city.instead == ['"city": "London"']


class Recorder:
    """A judge that keeps what it is shown, and finds entailment only in one phrase."""

    def __init__(self):
        self.read = []

    def similarity(self, pairs):
        self.read += [pair.first + pair.second for pair in pairs]
        return np.array(["no charge" in pair.first + pair.second for pair in pairs], float)


@pytest.mark.parametrize("place", [0, 150, 300])
def test_a_long_context_is_read_whole(place):
    filler = [f"Parcel {n} left by train." for n in range(300)]
    context = " ".join([*filler[:place], "Postage comes at no charge.", *filler[place:]])
    row = scored(Recorder(), "Shipping is free.", (context,))
    assert row.support >= 0.3

    recorder = Recorder()
    assert scored(recorder, "Shipping is free.", (" ".join(filler),)).support == 0
    assert all(any(sentence in text for text in recorder.read) for sentence in filler)
    assert max(map(len, recorder.read)) < 800


def hosted(server, **settings):
    return uqlit.Check(uqlit.load_model("openai:toy", base_url=server.url), "exact", **settings)


def test_passed_samples_and_logprobs_take_no_request():
    with Provider() as server:
        scores = hosted(server).score(
            ["Who?", "Who?", "Why?"],
            ["Ada", "Ada", "So. Thus."],
            samples=[["Ada", "Bo"], ["Ada"], ["So. Thus.", "So. Thus not."]],
            logprobs=[[-1, -3], None, np.array([-0.5])],
        )
        assert not server.served
    first, second, third = scores
    assert (first.logprob, first.trust, first.confidence) == (-4, 0, confidence_of(-2, 0.5))
    assert second.confidence == 1 and np.isnan(second.trust)
    assert [sentence.agreement for sentence in third.sentences] == [1, 0.5]
    assert third.sentences[1].instead == ["Thus not."] and third.sentences[1].support is None


def test_the_writer_sees_the_context_once_and_the_weakest_sentence_counts():
    call = {"id": "1", "function": {"name": "look", "arguments": ""}}
    log = [
        {"role": "user", "content": "When?"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "It takes 30 days."},
        {"role": "assistant", "content": "Sure! It takes 30 days."},
    ]
    with Provider() as server:
        logged, given = hosted(server).score(
            [{"messages": log}, "When?"],
            [None, "It takes 30 days. It takes 2 days."],
            [None, "It takes 30 days."],
            logprobs=[[-1], [-1]],
        )
    assert {json.dumps(request["messages"]).count("30 days") for request in server.served} == {1}
    assert (logged.support, logged.context, given.context) == (1, (), ("It takes 30 days.",))
    assert given.support == given.sentences[1].support < 0.1
    assert given.confidence == pytest.approx(confidence_of(-1, 0) * given.support)


def test_a_context_that_does_not_fit_the_writer_is_still_weighed():
    def too_long(request, _):
        return len(str(request)) > 3000 and error(400, "maximum context length", "context_length_exceeded")

    passages = [*(f"Parcel {n} left by train." for n in range(300)), "Refunds take 30 days."]
    with Provider(fault=too_long) as server, pytest.warns(UserWarning, match="too long"):
        (row,) = hosted(server).score("How do refunds go?", "Parcel 299 left by train.", passages)
    assert (row.status, row.support, len(row.samples)) == ("truncated", 1, 6)
    assert all("Refunds take 30 days." in str(request) for request in server.served)


def test_a_row_that_needs_no_model_is_not_too_long_for_it():
    check = uqlit.Check(tiny_model(), "exact")
    (row,) = check.score("Why? " * 5000, "It is so.", "It is so.", samples=["It is so."], logprobs=[-1])
    assert (row.status, row.support, row.agreement) == ("ok", 1, 1)


def test_samples_may_be_as_long_as_a_supplied_answer():
    check = uqlit.Check(tiny_model(), "exact", samples=2, max_new_tokens=2)
    short, long = check.score(["Is it good?"] * 2, ["It is a joy to use", "It is a joy. It broke."])
    assert max(map(len, long.samples)) > 3 * max(map(len, short.samples))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"contexts": ["One."]}, "1 contexts for 2 prompts"),
        ({"contexts": [None, "a" * 1_000_001]}, "Row 2 of the contexts is over the limit"),
        ({"samples": [[["a"]], None]}, "Row 1 of the samples"),
        ({"logprobs": [None, [0.5]]}, "Row 2 of the logprobs"),
    ],
)
def test_bad_columns_are_refused(arguments, message):
    with pytest.raises(uqlit.InputError, match=message):
        uqlit.Check(tiny_model(), "exact").score(["A?", "B?"], ["a", "b"], **arguments)


def test_a_student_takes_the_weakest_sentence_into_account(tmp_path, monkeypatch):
    monkeypatch.setattr("uqlit.students.check_distillation.FEWEST_WITH_CONTEXT", 40)
    check = uqlit.Check(tiny_model(), "exact", samples=0)
    prompts = [f"Was {n} good?" for n in range(60)]
    right = np.random.default_rng(0).random(60) < 0.5
    responses = [f"It is good. It took {n} days." for n in range(60)]
    contexts = [f"It is good. It took {n if ok else n + 1} days." for n, ok in enumerate(right)]

    learned = uqlit.distill_check(check.score(prompts[:40], responses[:40], contexts[:40]), right[:40])
    unlearned = uqlit.distill_check(check.score(prompts[:40], responses[:40]))
    learned.save(tmp_path / "student")
    for student in (uqlit.load(tmp_path / "student", backbone=check.model), unlearned):
        scores = student.score(prompts[40:], responses[40:], contexts[40:])
        assert roc_auc_score(right[40:], scores.confidence) > 0.95
        assert [len(answer.sentences) for answer in scores] == [2] * 20
