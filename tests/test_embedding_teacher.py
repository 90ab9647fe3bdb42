"""The embedding teacher, the blend, and the students of both."""

import json
import pickle
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from scipy.special import softmax

import uqlit
from uqlit.metrics import ece
from uqlit.students.paired import Mix
from uqlit.teachers import blend
from uqlit.teachers.out_of_fold import choose_settings, deal_folds
from uqlit.teachers.self_training import Pool, logits_of, nearest, self_train

TOPICS = {
    "sport": ["A late goal won the match.", "She ran a fast marathon.", "The referee blew for half time."],
    "cooking": ["Simmer the sauce.", "Knead the dough well.", "Add salt to the soup."],
    "weather": ["Heavy rain is due tonight.", "A cold wind from the north.", "Sunny spells, then fog."],
}
TEXTS = [text for texts in TOPICS.values() for text in texts]
NEW = ["The striker was offside.", "Roast the onions.", "Snow will fall on the hills."]


@pytest.fixture(scope="module")
def teacher():
    return uqlit.EmbeddingEnsemble(list(TOPICS)).fit(TEXTS)


def test_names_alone_teach_a_student_that_agrees_and_survives_saving(teacher, tmp_path):
    student = uqlit.distill(teacher, TEXTS)
    prediction = student.predict(NEW)
    assert prediction.predicted == list(TOPICS)
    assert not student.body.prompted and student.history_ == []
    np.testing.assert_allclose(prediction.probs, teacher.predict(NEW).probs, atol=0.05)
    student.save(tmp_path / "student")
    np.testing.assert_allclose(uqlit.load(tmp_path / "student").predict(NEW).probs, prediction.probs)


def test_fine_tuning_leaves_the_teacher_as_it_was(teacher):
    before = teacher.predict(NEW).probs
    student = uqlit.distill(teacher, TEXTS, epochs=1, learning_rate=1e-4)
    assert len(student.history_) == 1
    np.testing.assert_array_equal(teacher.predict(NEW).probs, before)


def test_labels_overrule_names(encoder):
    texts = [f"{word} {n}" for word in ("apple", "zebra") for n in range(15)]
    labels = ["a"] * 15 + ["b"] * 15
    for names in (["a", "b"], ["b", "a"]):
        teacher = uqlit.EmbeddingEnsemble(names, encoder).fit(texts, labels)
        assert teacher.predict(["apple 20", "zebra 20"]).predicted == ["a", "b"]


def test_keywords_tell_what_the_embedding_does_not(tmp_path):
    rng = np.random.default_rng(0)
    labels = ["a", "b"] * 40
    texts = [" ".join([*rng.choice(TEXTS, 3), {"a": ";", "b": ":"}[label]]) for label in labels]
    teacher = uqlit.EmbeddingEnsemble(["a", "b"]).fit(texts[:60], labels[:60])
    uqlit.distill(teacher, texts[:60], labels[:60]).save(tmp_path / "student")
    student = uqlit.load(tmp_path / "student")
    assert student.body.keywords
    assert student.predict(texts[60:]).predicted == teacher.predict(texts[60:]).predicted == labels[60:]


def test_copies_do_not_make_the_teacher_sure_of_coin_flips(encoder, sample):
    labels = np.random.default_rng(0).choice(["heads", "tails"], 24).tolist()
    once = uqlit.EmbeddingEnsemble(["heads", "tails"], encoder).fit(sample.text, labels)
    copied = uqlit.EmbeddingEnsemble(["heads", "tails"], encoder).fit(list(sample.text) * 8, labels * 8)
    np.testing.assert_allclose(copied.predict(NEW).probs, once.predict(NEW).probs)


@pytest.mark.parametrize("texts", [["One text."], ["Same.", "same", " "]])
def test_a_single_text_is_enough(encoder, texts):
    teacher = uqlit.EmbeddingEnsemble(["a", "b"], encoder).fit(texts, ["a"] * len(texts))
    assert np.isfinite(teacher.predict(texts[:1] + NEW).probs).all()


def test_mistakes_are_named(encoder, model_folder, teacher):
    with pytest.raises(uqlit.InputError, match="every row is empty"):
        uqlit.EmbeddingEnsemble(["a", "b"], encoder).fit(["", " "])
    with pytest.raises(uqlit.InputError, match="not an encoder"):
        uqlit.EmbeddingEnsemble(["a", "b"], model_folder)
    with pytest.raises(uqlit.InputError, match="same classes"):
        uqlit.BlendedEnsemble(uqlit.PromptEnsemble(model_folder, uqlit.Task(["a", "b"])), teacher)
    with pytest.raises(uqlit.InputError, match="A Student cannot teach"):
        uqlit.distill(uqlit.distill(teacher, TEXTS), TEXTS)


def simulated(shares, labelled):
    """A pool of 400 noisy vectors with useless names, and 2,000 more vectors with their classes."""
    rng = np.random.default_rng(0)
    y = rng.choice(len(shares), 2400, p=shares)
    x = 2 * np.eye(30)[y] + rng.normal(size=(2400, 30))
    x = (x - x.mean(0)) / np.linalg.norm(x, axis=1, keepdims=True)
    labels = np.eye(len(shares))[y[:400]] * (np.arange(400) < labelled)[:, None]
    counts = labels.sum(0) + 5
    names = np.eye(30)[-len(shares) :]
    return Pool(x[:400], labels, names, nearest(x[:400]), counts / counts.sum()), x[400:], y[400:]


@pytest.mark.parametrize("shares", [[0.25] * 4, [0.95, 0.05]])
def test_unlabelled_rows_do_no_harm_and_the_scale_is_calibrated(shares):
    pool, x, y = simulated(shares, labelled=150)
    results = []
    for rows in (pool.take(np.arange(150)), pool):
        trial = choose_settings(rows, deal_folds(rows.labels, 0))
        probs = softmax(trial.scale * logits_of(x, self_train(rows, trial.settings)), -1)
        results.append((probs.argmax(-1) == y).mean())
        assert ece(probs, y) < 0.06
    assert results[1] > results[0] - 0.01


def test_a_student_keeps_its_encoders_prefix_pooling_and_layers(encoder, tmp_path, sample, task):
    folder = shutil.copytree(encoder, tmp_path / "encoder")
    dense = {"in_features": 32, "out_features": 8, "bias": False, "activation_function": "torch.nn.Tanh"}
    for name, value in {
        "1_Pooling/config.json": {"pooling_mode_cls_token": True},
        "config_sentence_transformers.json": {"prompts": {"query": "query: "}},
        "modules.json": [{"path": "2_Dense", "type": "sentence_transformers.models.Dense"}],
        "2_Dense/config.json": dense,
    }.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(value))
    weight = torch.randn(8, 32, generator=torch.Generator().manual_seed(0)) / 10
    save_file({"linear.weight": weight}, folder / "2_Dense/model.safetensors")

    teacher = uqlit.EmbeddingEnsemble(task, folder).fit(sample.text, sample.label)
    tokens = teacher.body.tokenizer("query: It broke.", return_tensors="pt")
    expected = (weight @ teacher.body.net(**tokens).last_hidden_state[0, 0].detach()).tanh()
    np.testing.assert_allclose(teacher.embed(["It broke."])[0], expected / expected.norm(), atol=1e-5)

    student = uqlit.distill(teacher, sample.text, sample.label, epochs=1)
    student.save(tmp_path / "student")
    shutil.rmtree(folder)
    np.testing.assert_allclose(
        uqlit.load(tmp_path / "student").predict(NEW).probs, student.predict(NEW).probs
    )


def test_a_useless_language_model_gets_no_weight_and_no_more_texts(model_folder, monkeypatch):
    monkeypatch.setattr(blend, "MOST_FOR_BIAS", 0)
    task = uqlit.Task(list(TOPICS))
    texts = [f"{text} {word}" for text in TEXTS for word in ("Yes.", "Again.", "Today.", "Really.")]
    labels = np.repeat(list(TOPICS), 12).tolist()
    prompts = uqlit.PromptEnsemble(model_folder, task)
    teacher = uqlit.BlendedEnsemble(prompts, uqlit.EmbeddingEnsemble(task))
    teacher.fit(texts + NEW, labels + [None] * 3)
    assert teacher.share_ == 0 and "prompts get 0%" in teacher.summary

    student = uqlit.distill(teacher, texts + NEW, labels + [None] * 3, epochs=1)
    assert student.body.prompted
    unseen = ["A penalty kick.", "Fry the eggs.", "Hail and thunder."]
    assert student.predict(unseen).predicted == list(TOPICS)
    monkeypatch.setattr(prompts.model, "label_logprobs", None)
    assert teacher.predict(NEW).predicted == list(TOPICS)


def test_a_paired_student_is_the_same_when_saved_pickled_or_merged(
    model_folder, encoder, sample, task, tmp_path, monkeypatch
):
    monkeypatch.setattr(blend, "choose_mix", lambda *arrays: Mix(0.5, 1.5))
    prompts = uqlit.PromptEnsemble(model_folder, task)
    teacher = uqlit.BlendedEnsemble(prompts, uqlit.EmbeddingEnsemble(task, encoder))
    teacher.fit(sample.text, sample.label)
    product = prompts.members(NEW) ** 0.5 * teacher.embeddings.members(NEW) ** 1.5
    np.testing.assert_allclose(teacher.members(NEW), product / product.sum(-1, keepdims=True), atol=1e-6)

    student = uqlit.distill(teacher, sample.text, sample.label, epochs=1)
    student.save(tmp_path / "student")
    texts = ["", *NEW]
    expected = student.predict(texts).probs
    assert np.isfinite(student.predict(NEW, uqlit.Task(["a", "b", "c"])).probs).all()
    for same in (uqlit.load(tmp_path / "student"), pickle.loads(pickle.dumps(student)), student.merge()):
        np.testing.assert_allclose(same.predict(texts).probs, expected, atol=1e-4)


def test_with_no_labels_the_blend_says_so(model_folder, encoder, sample):
    task = uqlit.Task(list(TOPICS), prompts=["One: {text}", "Two: {text}"])
    prompts = uqlit.PromptEnsemble(model_folder, task)
    teacher = uqlit.BlendedEnsemble(prompts, uqlit.EmbeddingEnsemble(task, encoder)).fit(sample.text)
    assert teacher.summary.startswith("With no labels") and 0 < teacher.share_ < 1
    assert teacher.predict(NEW).probs.sum(-1) == pytest.approx(1)
