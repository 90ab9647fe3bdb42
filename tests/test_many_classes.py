"""The beam search over many labels, and the text that goes before a label."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import uqlit
from tiny import tiny_model
from uqlit.core.cache import Cache
from uqlit.data.task import lead_in
from uqlit.models.local.beam import search
from uqlit.teachers.prompts import score_texts

# Labels that begin alike, part twice, and end where others go on.
LABELS = [f"{first}{rest}" for first in ("good", "bad", "not", "very") for rest in ("", "_a", "_b_c", "_b_d")]
TASK = uqlit.Task(LABELS, ["{labels}: {text}?", "{labels}: {text}?"], ["It is", "It is good"])
TEXTS = ["Great value.", "It broke at once, and nobody came.", "Fine", "Late again."]
PROMPTS = [replace(TASK.prompt(n, text), beam=2) for text in TEXTS for n in range(2)]

pytestmark = pytest.mark.filterwarnings("ignore:Removing the prompts", "ignore:.*too few")


@pytest.fixture
def model():
    return tiny_model()


def plain_search(model, query):
    def next_logits(requests):
        return torch.stack([model.net(torch.tensor([query.context + f])).logits[0, -1] for _, f in requests])

    with torch.no_grad():
        return search([query], next_logits)[0].numpy()


def tokens_run(model, task, **options):
    counts = []
    embedding = model.net.get_input_embeddings()
    with embedding.register_forward_hook(lambda _, ids, __: counts.append(ids[0].numel())):
        uqlit.PromptEnsemble(model, task, **options).predict(uqlit.load_sample().text[:12])
    return sum(counts)


@pytest.mark.parametrize(
    ("kind", "budget"), [("llama", 1), ("llama", 1000), ("gpt2", 30), ("gemma2", 30), ("bloom", 30)]
)
def test_a_growing_tree_gives_what_plain_passes_give(kind, budget):
    model = tiny_model(kind)
    model.budget = budget
    expected = [plain_search(model, query) for query in model.queries(PROMPTS, LABELS)]
    np.testing.assert_allclose(model.label_logprobs(PROMPTS, LABELS).logprobs, expected, atol=1e-4)


def test_labels_that_part_at_their_last_token_have_the_odds_of_a_full_reading(model):
    whole = model.label_logprobs([replace(PROMPTS[0], beam=None)], LABELS).logprobs[0]
    searched = model.label_logprobs([replace(PROMPTS[0], beam=16)], LABELS).logprobs[0]
    np.testing.assert_allclose(searched[2::4] - searched[3::4], whole[2::4] - whole[3::4], atol=1e-4)


@pytest.mark.parametrize("kind", ["llama", "t5"])
def test_rounding_ties_no_labels(kind):
    model = tiny_model(kind)
    model.net.get_output_embeddings().weight.data.zero_()
    logprobs = model.label_logprobs([replace(PROMPTS[0], beam=16)], list("abcdefghijklmn")).logprobs
    assert len(np.unique(logprobs)) == 14


def test_unread_forks_are_divided_as_for_a_neutral_text(model):
    prompt = replace(TASK.prompt(0, "N/A"), beam=16)
    neutral = model.label_logprobs([prompt], LABELS).logprobs[0].reshape(4, 4)
    scores = score_texts(model, TASK, [(), ()], TEXTS[:1], beam=1)[TEXTS[0]].logprobs[0].reshape(4, 4)
    follows_neutral = np.ptp(scores - neutral, axis=1) < 1e-4
    assert follows_neutral.sum() == 3  # of the four beginnings, one is read


def test_150_classes_take_few_more_tokens_than_two():
    model = tiny_model(max_position_embeddings=4096)
    letters = "abcdefghijklmno"
    many = uqlit.Task([f"{first}_{second}x" for first in letters for second in letters[:10]])
    assert tokens_run(model, many) < 4 * tokens_run(model, uqlit.Task(["negative", "positive"]))


@pytest.mark.parametrize(
    ("classes", "recipe", "is_whole"), [(12, "default", True), (13, "default", False), (13, "paper", True)]
)
def test_few_classes_and_the_papers_recipe_are_read_in_full(model, classes, recipe, is_whole):
    task = uqlit.Task(LABELS[:classes], TASK.prompts[0])
    whole = np.exp(score_texts(model, task, [()], TEXTS[:1])[TEXTS[0]].logprobs)
    probs = uqlit.PromptEnsemble(model, task, recipe=recipe).predict(TEXTS[:1]).probs
    assert np.allclose(probs, whole / whole.sum()) == is_whole


def test_searched_and_whole_scores_are_cached_apart(model, tmp_path):
    prompts = [PROMPTS[0], replace(PROMPTS[0], beam=None)]
    expected = model.label_logprobs(prompts, LABELS).logprobs
    model.cache = Cache(tmp_path)
    for prompt, logprobs in zip(prompts * 2, [*expected] * 2):
        np.testing.assert_allclose(model.label_logprobs([prompt], LABELS).logprobs[0], logprobs, atol=1e-4)
    assert abs(expected[0] - expected[1]).max() > 1


@pytest.mark.filterwarnings("ignore:1 of", "ignore:The labels show")
@pytest.mark.parametrize("kind", ["llama", "t5"])
def test_a_teacher_of_many_classes_fits_with_examples_and_empty_rows(kind):
    texts = [f"{text} {n}" for n in range(3) for text in TEXTS] + [""]
    teacher = uqlit.PromptEnsemble(tiny_model(kind), TASK, shots=1).fit(texts, LABELS[:2] * 6 + [None])
    prediction = teacher.predict(texts[-2:])
    assert prediction.status == ["ok", "empty"] and prediction.probs[0].sum() == pytest.approx(1)


def test_a_long_first_text_is_not_encoded_for_each_label(model, monkeypatch):
    lengths = []
    encode = model.chat.encode
    monkeypatch.setattr(model.chat, "encode", lambda text: lengths.append(len(text)) or encode(text))
    task = uqlit.Task([f"class {n}" for n in range(200)], "{text}?")
    [query] = model.queries([task.prompt(0, "word " * 20_000)], task.labels)
    assert query.truncated and sum(lengths) < 400_000


@pytest.mark.parametrize(
    ("space", "beginnings"),
    [
        (
            "",
            [
                "这条评论是",
                "このレビューは",
                "レビュー",
                "รีวิวนี้",
                "答案：",
                "答案:",
                "类别是“",
                "「",
                "【类别】",
            ],
        ),
        ("", ['It is "', "It is '", "It is ‘", "«", "It is (", "[", "{", "<", "`", "**", '{"label":"']),
        ("", ["", "Label:\n", "Label:\r\n", "Label:\t", '5" wide.\nIt is "']),
        (" ", ["It is", "Label:", "이 리뷰는", "Это", "यह है", '{"label":', "**Label:**", "(a)", "`x`", "😀"]),
    ],
)
def test_the_space_before_a_label(space, beginnings):
    assert {text: lead_in(text) for text in beginnings} == dict.fromkeys(beginnings, space)


def test_a_chinese_label_follows_its_opening_directly(model):
    task = uqlit.Task(["正面", "负面"], "{text}", "这条评论是")
    prompt = task.prompt(0, "很好", examples=(("很差", "负面"),))
    [query] = model.queries([prompt], task.labels)
    assert prompt.messages()[1]["content"] == "这条评论是负面"
    assert model.tokenizer.decode(query.context + query.labels[0]).endswith("这条评论是正面")
