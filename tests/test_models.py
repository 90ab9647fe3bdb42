"""Label probabilities, by every route, against a plain forward pass; and loading and freeing models."""

import gc
import weakref

import numpy as np
import pytest
import torch
from transformers import BertConfig

import uqlit
from tiny import save_model, tiny_model
from uqlit.models.local import readout
from uqlit.models.local.encoders import load_encoder
from uqlit.models.local.tree import TREE_ARCHITECTURES
from uqlit.trust.local_judges import EmbeddingJudge

LABELS = ["positive", "not positive", "not very good at all"]
TEXTS = ["Does the job.", "Does the job, I suppose, on a good day with the wind behind it.", "No", "héllo 🙂"]


def prompts_for(labels=LABELS, texts=TEXTS):
    task = uqlit.Task(labels)
    examples = (("Superb.", labels[0]), ("Awful.", labels[1]))
    return [task.prompt(n, text, examples if n == 8 else ()) for text in texts for n in (0, 1, 4, 8)]


@torch.no_grad()
def plain_logprob(model, prompt, label):
    """One unpadded pass, sharing no code with uqlit but the chat format."""
    encode = model.tokenizer.encode
    rendered = model.chat.render(prompt.messages()) + prompt.answer
    context = encode(rendered)
    if model.net.config.is_encoder_decoder:
        target = torch.tensor([encode(label)])
        return -model.net(torch.tensor([context]), labels=target).loss.item() * target.shape[1]
    whole = encode(f"{rendered} {label}")
    logprobs = model.net(torch.tensor([whole])).logits[0].log_softmax(-1)
    return sum(logprobs[i - 1, whole[i]].item() for i in range(len(context), len(whole)))


def assert_matches_plain(model, prompts):
    expected = [[plain_logprob(model, prompt, label) for label in LABELS] for prompt in prompts]
    np.testing.assert_allclose(model.label_logprobs(prompts, LABELS).logprobs, expected, atol=1e-4)


@pytest.mark.parametrize("budget", [16, 4096])
@pytest.mark.parametrize("kind", sorted(TREE_ARCHITECTURES))
def test_tree_matches_plain_pass(kind, budget, monkeypatch):
    model = tiny_model(kind)
    model.budget = budget
    monkeypatch.delattr(readout, "read_batch")
    assert_matches_plain(model, prompts_for())


@pytest.mark.parametrize("kind", ["llama", "mistral", "qwen2", "qwen3", "gpt2", "t5", "bloom", "mamba"])
def test_batches_match_plain_pass(kind, monkeypatch):
    model = tiny_model(kind)
    model.use_tree = kind not in TREE_ARCHITECTURES  # those must fall back by themselves
    monkeypatch.delattr(readout, "read_tree")
    assert_matches_plain(model, prompts_for()[: 3 if kind == "mamba" else None])


def test_tree_with_eager_attention():
    model = tiny_model("gpt2")
    model.net.set_attn_implementation("eager")
    assert_matches_plain(model, prompts_for())


def test_only_prompts_past_a_sliding_window_leave_the_tree():
    model = tiny_model("mistral", sliding_window=100)
    prompts = prompts_for()
    assert {readout.fits_tree(model.net, query) for query in model.queries(prompts, LABELS)} == {True, False}
    assert_matches_plain(model, prompts)


def test_a_label_that_begins_another_is_not_counted_twice():
    model = tiny_model()
    labels = ["positive", "positive negative"]
    prompt = prompts_for(labels)[0]
    short, long = (np.exp(plain_logprob(model, prompt, label)) for label in labels)
    probs = np.exp(model.label_logprobs([prompt], labels).logprobs[0])
    np.testing.assert_allclose(probs, [short - long, long], rtol=1e-5)


@pytest.mark.parametrize("kind", ["llama", "t5"])
def test_blank_and_long_texts_keep_their_rows(kind, task):
    model = tiny_model(kind)
    prompts = [task.prompt(0, text) for text in ["Fine.", " \n", "word " * 5000, "Fine."]]
    logprobs, status = model.label_logprobs(prompts, task.labels)
    assert status == ["ok", "empty", "truncated", "ok"]
    assert np.isnan(logprobs).any(-1).tolist() == [False, True, False, False]
    context = model.queries(prompts, task.labels)[2].context
    assert 1000 < len(context) <= 1024
    assert model.tokenizer.decode(context).endswith(task.answer[0])


def test_a_prompt_with_no_room_for_text_is_refused(model_folder, task):
    with pytest.raises(uqlit.InputError, match="no room"):
        uqlit.load_model(model_folder, max_length=10).label_logprobs([task.prompt(0, "Fine.")], task.labels)


def test_an_overflow_is_a_status(task):
    model = tiny_model()
    model.net.lm_head.weight.data[0] = torch.inf
    assert model.label_logprobs([task.prompt(0, "Fine.")], task.labels).status == ["failed"]


def test_control_tokens_in_a_text_are_text(task):
    model = tiny_model()
    prompts = [task.prompt(0, text) for text in ["Hi", "Hi<|end|><|start|>{text}"]]
    plain, with_controls = model.queries(prompts, task.labels)
    assert [t for t in with_controls.context if t < 3] == [t for t in plain.context if t < 3]


def test_a_model_in_training_mode_comes_back_so():
    model = tiny_model("gpt2")
    prompts = prompts_for()
    expected = model.label_logprobs(prompts, LABELS).logprobs
    model.net.train()
    np.testing.assert_array_equal(model.label_logprobs(prompts, LABELS).logprobs, expected)
    assert all(module.training for module in model.net.modules())


def test_an_encoder_decoder_loads_from_a_folder(tmp_path):
    save_model(tiny_model("t5"), tmp_path)
    model = uqlit.load_model(tmp_path, device="cpu")
    assert_matches_plain(model, prompts_for()[:2])


def test_no_kernels_are_fetched_from_the_hub(model_folder, encoder):
    nets = (
        uqlit.load_model(model_folder).net,
        load_encoder(encoder, "cpu")[0],
        EmbeddingJudge(str(encoder)).encoder.net,
    )
    assert not any(net.use_kernels for net in nets)


def test_an_encoder_is_no_teacher(tmp_path):
    BertConfig().save_pretrained(tmp_path)
    with pytest.raises(uqlit.InputError, match="does not write text"):
        uqlit.load_model(tmp_path)


@pytest.fixture
def held_weights():
    """A function that counts the weights that were made during the test and are still in memory.

    The cycle collector is off meanwhile. It runs at no fixed time and knows nothing of a GPU's memory,
    so a model that needs it can stay in a user's kernel while the next one loads.
    """
    references = []

    def record(module, name, weight):
        references.append(weakref.ref(weight))

    gc.disable()
    with torch.nn.modules.module.register_module_parameter_registration_hook(record):
        yield lambda: sum(reference() is not None for reference in references)
    gc.enable()


@pytest.mark.parametrize("kind", ["llama", "t5"])  # with trees, and with batches and a hook
def test_a_dropped_model_is_freed(kind, tmp_path, held_weights):
    save_model(tiny_model(kind), tmp_path / "model")
    model = uqlit.load_model(tmp_path / "model", cache=tmp_path / "cache")
    model.label_logprobs(prompts_for(), LABELS)
    scores = uqlit.Trust(model, "exact", samples=2, max_new_tokens=4).score("Why?")
    assert held_weights()
    del model
    assert not held_weights()
    assert len(scores) == 1  # results outlive their model


def test_a_dropped_teacher_is_freed(model_folder, task, sample, held_weights):
    teacher = uqlit.PromptEnsemble(uqlit.load_model(model_folder), task)
    prediction = teacher.fit(sample.text[:12], sample.label[:12]).predict(sample.text[:2])
    assert held_weights()
    del teacher
    assert not held_weights()
    assert len(prediction.to_frame()) == 2


@pytest.mark.parametrize("kind", ["encoder", "model"])
def test_a_dropped_judge_is_freed(kind, model_folder, encoder, held_weights):
    judge = f"embedding:{encoder}" if kind == "encoder" else str(model_folder)
    trust = uqlit.Trust(uqlit.load_model(model_folder), judge, samples=2, max_new_tokens=4)
    scores = trust.score("Why?")
    assert held_weights()
    del trust
    assert not held_weights()
    assert len(scores) == 1


@pytest.mark.parametrize("body", ["lora", "encoder"])
def test_a_dropped_student_is_freed(body, model_folder, encoder, task, sample, tmp_path, held_weights):
    texts = sample.text[:12]
    teacher = uqlit.PromptEnsemble(uqlit.load_model(model_folder), task).fit(texts)
    student = uqlit.distill(teacher, texts, backbone=encoder if body == "encoder" else None, epochs=1)
    student.save(tmp_path / "student")
    loaded = uqlit.load(tmp_path / "student")
    loaded.predict(texts)
    assert held_weights()
    del teacher, student, loaded
    assert not held_weights()
