"""The checking teacher and its students, on tiny random models."""

import pickle

import numpy as np
import pytest
import torch

import uqlit
from tiny import tiny_model
from uqlit.checking.confidence import confidence_of
from uqlit.models.answers import Sampling, as_chat

PROMPTS = ["Is it good?", "Why did it break within a day?", "Is it good?"]
RESPONSES = ["It is a joy.", "No", "It broke"]


def plain_reading(model, prompt, response):
    """The log-probabilities of a response and its end, and the last block's state at its end token."""
    prompt_ids = model.chat.encode(model.chat.render(as_chat(prompt)))
    ids = [*model.tokenizer(response, add_special_tokens=False).input_ids, model.tokenizer.eos_token_id]
    with torch.no_grad():
        if model.net.config.is_encoder_decoder:
            output = model.net(
                torch.tensor([prompt_ids]),
                decoder_input_ids=torch.tensor([[0, *ids]]),
                output_hidden_states=True,
            )
            states = output.decoder_hidden_states
        else:
            output = model.net(torch.tensor([[*prompt_ids, *ids]]), output_hidden_states=True)
            states = output.hidden_states
    logprobs = output.logits[0, -len(ids) - 1 : -1].log_softmax(-1)
    return logprobs[range(len(ids)), ids].numpy(), states[-1][0, -1].numpy()


@pytest.mark.parametrize("kind", ["llama", "gpt2", "bloom", "t5"])
def test_a_reading_is_that_of_a_plain_pass(kind):
    model = tiny_model(kind)
    answers = model.answers(list(map(as_chat, PROMPTS)), RESPONSES, Sampling(1, 0), [0] * 3)
    scores = uqlit.Check(model, samples=0).score(PROMPTS, RESPONSES)
    for row, reading in enumerate(model.read_answers(answers, depths=[1])):
        logprobs, end_state = plain_reading(model, PROMPTS[row], RESPONSES[row])
        np.testing.assert_allclose(reading.logprobs, logprobs, atol=1e-4)
        np.testing.assert_allclose(reading.states.reshape(3, -1)[1], end_state, atol=1e-4)
        assert scores[row].logprob == pytest.approx(logprobs.sum(), abs=1e-3)
    assert np.isnan(scores.column("agreement")).all()
    assert np.isfinite(scores.confidence).all()


def overlap(first, second):
    return len(set(first) & set(second)) / len(set(first) | set(second) | {" "})


def test_order_and_repeats_change_nothing_and_trust_is_that_of_position_0():
    model = tiny_model()
    check = uqlit.Check(model, overlap, max_new_tokens=6)
    scores = check.score(PROMPTS, RESPONSES)
    order = [2, 1, 1, 0, 2]
    again = check.score([PROMPTS[i] for i in order], [RESPONSES[i] for i in order])
    assert again.to_frame().equals(scores.take(order).to_frame())
    assert scores[0].samples == scores[2].samples != scores[1].samples

    for answer in scores:
        similarities = [overlap(answer.response, sample.strip()) for sample in answer.samples]
        assert answer.agreement == pytest.approx(np.mean(similarities))
    trust = uqlit.Trust(model, overlap, max_new_tokens=6).score(PROMPTS[:2], positions=0)
    np.testing.assert_allclose(scores.column("trust")[:2], trust.trust)


def test_confidence_rises_with_probability_and_with_agreement():
    assert (
        1 >= confidence_of(-0.1, 1) > confidence_of(-3, 1) > confidence_of(-3, 0.5) > confidence_of(-3, 0) > 0
    )
    assert confidence_of(np.nan, 0.4) == 0.4
    assert np.isnan(confidence_of(np.nan, np.nan))


def test_rows_that_cannot_be_checked_keep_their_place():
    check = uqlit.Check(tiny_model(), "exact", max_new_tokens=3)
    with pytest.warns(UserWarning, match="1 of 4"):
        scores = check.score(["", "Why?", "Why?", "Who?"], ["It is", " ", "zq " * 900, None])
    assert list(scores.to_frame().status) == ["empty", "empty_answer", "too_long", "ok"]
    assert list(np.isfinite(scores.confidence)) == [False, False, False, True]
    assert len(check.score([])) == 0
    with pytest.raises(uqlit.InputError, match="or 0, for one pass"):
        uqlit.Check("no such model", samples=1)


def test_a_second_run_comes_from_the_cache(model_folder, tmp_path, monkeypatch):
    model = uqlit.load_model(model_folder, cache=tmp_path)
    check = uqlit.Check(model, "exact", max_new_tokens=3)
    first = check.score(PROMPTS).to_frame()
    monkeypatch.setattr(model.net, "forward", None)
    assert check.score(PROMPTS).to_frame().equals(first)


@pytest.fixture(scope="module")
def checked(model_folder):
    """Scores of answers that are right if they say "joy", which their log-probability does not show."""
    prompts = list(uqlit.load_sample().text[:60])
    rng = np.random.default_rng(0)
    right = rng.random(60) < 0.5
    openings = rng.choice(["It is", "I would call it a", "The topic is"], 60)
    responses = [f"{opening} {'joy' if good else 'day'}" for opening, good in zip(openings, right)]
    return uqlit.Check(model_folder, samples=0).score(prompts, responses), right


def rescored(student, scores):
    table = scores.to_frame()
    return student.score(table.prompt, table.response)


def test_a_student_learns_verdicts_that_its_teacher_cannot_see(checked):
    scores, right = checked
    new = scores.take(range(40, 60))
    student = uqlit.distill_check(scores.take(range(40)), [*right[:30], *[None] * 10])
    assert uqlit.evaluate(new, right[40:])["confidence_auroc"] < 0.85
    assert uqlit.evaluate(rescored(student, new), right[40:])["confidence_auroc"] > 0.95
    assert "30 with verdicts" in student.summary


def test_a_student_without_verdicts_follows_its_teacher_and_writes(checked):
    scores, _ = checked
    student = uqlit.distill_check(scores.take(range(40)))
    new = scores.take(range(40, 60))
    np.testing.assert_allclose(rescored(student, new).confidence, new.confidence, rtol=0.05)
    assert (
        student.score("Why?")[0].response == uqlit.Check(student.writer, samples=0).score("Why?")[0].response
    )


def test_a_saved_student_says_the_same_and_refuses_another_model(checked, tmp_path):
    scores, right = checked
    student = uqlit.distill_check(pickle.loads(pickle.dumps(scores)), right)
    student.threshold = uqlit.choose_threshold(rescored(student, scores), right, 0.3)
    student.save(tmp_path)
    table = rescored(uqlit.load(tmp_path), scores).to_frame()
    assert table.equals(rescored(student, scores).to_frame())
    assert 0 < table.accept.sum() < 60

    in_bfloat16 = rescored(uqlit.load(tmp_path, dtype="bfloat16"), scores)
    np.testing.assert_allclose(in_bfloat16.confidence, table.confidence, atol=0.1)
    for other in (tiny_model(seed=1), tiny_model(hidden_size=16)):
        with pytest.raises(uqlit.InputError, match="Use that model"):
            uqlit.load(tmp_path, backbone=other)


def test_a_backbone_reads_for_another_writer(checked, encoder):
    scores, right = checked
    hosted = uqlit.CheckScores(scores.answers, {**scores.settings, "model": "openai:big"})
    student = uqlit.distill_check(hosted, right, backbone=tiny_model(seed=1))
    read = rescored(student, scores)
    assert uqlit.evaluate(read, right)["confidence_auroc"] > 0.95
    assert np.isnan(read.column("logprob")).all()  # the backbone's is not the writer's
    with pytest.raises(uqlit.InputError, match="Row 1 has no response"):
        student.score("Why?")
    for backbone in (encoder, "openai:small"):
        with pytest.raises(uqlit.InputError, match="must be a local language model"):
            uqlit.distill_check(hosted, right, backbone=backbone)
