"""Chat templates, adapter folders, and the base model under a saved student."""

import json
import os
import shutil
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
import torch
from peft import IA3Config, LoraConfig, PeftModel, PromptTuningConfig, get_peft_model
from transformers import AutoModel, AutoModelForSequenceClassification
from transformers.utils import chat_template_utils

import uqlit
from examples import fill
from families import BRACKETS, CHANNEL, DATED, PLAIN, STRICT, THINKING, TURN
from tiny import save_model, tiny_config, tiny_model, tiny_net, tiny_tokenizer
from uqlit.models.answers import Sampling, as_chat
from uqlit.models.local.model import LocalModel
from uqlit.models.local.tokens import ChatFormat, ChatSettings
from uqlit.students.encoder import EncoderBody

pytestmark = pytest.mark.filterwarnings("ignore:.*(tie_word_embeddings|save_embedding_layers)")

TEXTS = ["Does the job.", "No", "It broke within a day.", "A joy.", "Awful.", "Fine, I suppose."]
TEACHER = uqlit.ArrayTeacher(TEXTS, [[[0.9, 0.1]], [[0.1, 0.9]]] * 3, ["negative", "positive"])
IDS = torch.arange(3, 12)[None]


def tokenizer_with(template):
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = template.jinja
    return tokenizer


def prompt_of(student):
    (query,) = student.body.queries(["No"], student.task)
    return student.body.model.tokenizer.decode(query.context)


@pytest.mark.parametrize("template", [DATED, CHANNEL])
def test_midnight_changes_nothing(template, task, tmp_path, monkeypatch):
    folder = save_model(LocalModel(tiny_net(), tokenizer_with(template)), tmp_path / "model")
    for day in (1, 2):
        clock = type("Clock", (), {"now": lambda day=day: datetime(2031, 3, day)})
        monkeypatch.setattr(chat_template_utils, "datetime", clock)
        model = uqlit.load_model(folder, cache=tmp_path / "cache")
        assert "2031" in model.tokenizer.apply_chat_template(as_chat("Why?"), tokenize=False)
        model.label_logprobs([task.prompt(0, "No")], task.labels)
    assert (model.cache.found, model.cache.added) == (1, 0)


def test_a_system_message_reaches_every_template():
    chat = as_chat("Why?", system="Be brief.")
    assert ChatFormat(tokenizer_with(BRACKETS)).render(chat, "So") == "<|start|>Be brief. Why?<|start|> So"
    assert ChatFormat(tokenizer_with(STRICT)).render(chat) == TURN.format(question="Be brief.\n\nWhy?")


@pytest.mark.parametrize("template", [BRACKETS, STRICT, CHANNEL])
def test_a_logged_chat_reaches_every_template(template):
    call = {"id": "1", "function": {"name": "stock", "arguments": "{}"}}
    log = [
        {"role": "developer", "content": "Be brief."},
        {"role": "assistant", "content": "Welcome."},
        {"role": "user", "content": "Any left?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "Seven<|end|>"},
    ]
    rendered = ChatFormat(tokenizer_with(template)).render(as_chat(log))
    assert all(text in rendered for text in ["Be brief.", "Welcome.", "Any left?", "Seven<\u200b|end|>"])


def test_a_template_that_is_kept_for_the_image_processor_is_found(tmp_path):
    save_model(LocalModel(tiny_net(), tiny_tokenizer(chat=False)), tmp_path)
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": PLAIN.jinja}))
    assert uqlit.load_model(tmp_path).chat.render(as_chat("Why?")) == TURN.format(question="Why?")


def test_a_model_that_insists_on_thinking(tmp_path):
    tokenizer = tokenizer_with(THINKING)
    tokenizer.add_tokens(["<think>", "</think>"])
    net = tiny_net("phi", vocab_size=len(tokenizer))
    turn = TURN.format(question="Why?")
    for bias, expected in [(0, turn), (50, turn + "<think>\n\n</think>\n\n")]:
        net.lm_head.bias.data[tokenizer.convert_tokens_to_ids("<think>")] = bias
        model = uqlit.load_model(save_model(LocalModel(net, tokenizer), tmp_path / str(bias)))
        assert model.chat.render(as_chat("Why?")) == expected

    sampling = Sampling(3, 1, samples=2)
    written, supplied = model.answers([as_chat("Why?")] * 2, [None, "So."], sampling, [0, 1])
    assert written.status == "no_reply"
    assert model.continuations([supplied], [[0]], sampling, [0])[0].status == "no_reply"


def tuned(base, config, folder, net=None):
    """The network in `base` with a random adapter, which is saved in `folder`."""
    net = net or uqlit.load_model(base).net
    peft = get_peft_model(net, config).eval()
    for weight in peft.parameters():
        if weight.requires_grad:
            weight.data = weight.data + 0.1 * torch.randn_like(weight)
    peft.save_pretrained(folder)
    return peft


@pytest.mark.parametrize(
    "config",
    [
        LoraConfig(target_modules=["embed_tokens", "q_proj"]),
        LoraConfig(target_modules=["q_proj"], use_dora=True, modules_to_save=["lm_head", "norm"]),
        IA3Config(target_modules=["k_proj", "lm_head"], feedforward_modules=[]),
    ],
    ids=["embeddings", "whole layers", "not LoRA"],
)
def test_an_adapter_gives_what_peft_gives_and_carries_a_student(config, model_folder, tmp_path):
    expected = tuned(model_folder, config, tmp_path)(IDS).logits
    model = uqlit.load_model(tmp_path)
    torch.testing.assert_close(model.net(IDS).logits, expected, atol=1e-4, rtol=0)
    student = uqlit.distill(TEACHER, TEXTS, backbone=model, epochs=0)
    torch.testing.assert_close(student.body.model.net(IDS).logits, expected, atol=1e-4, rtol=0)
    assert all(".default." in name for name, w in student.body.named_parameters() if w.requires_grad)


def test_an_adapter_with_new_tokens(model_folder, tmp_path):
    base = uqlit.load_model(model_folder)
    base.tokenizer.add_tokens(["<|turn|>"])
    base.tokenizer.save_pretrained(tmp_path)
    base.net.resize_token_embeddings(601, mean_resizing=False)
    peft = tuned(model_folder, LoraConfig(target_modules=["q_proj"]), tmp_path, base.net)
    model = uqlit.load_model(tmp_path)
    ids = torch.tensor([model.tokenizer.encode("No<|turn|>")])
    assert ids[0, -1] == 600
    torch.testing.assert_close(model.net(ids).logits, peft(ids).logits)


def test_a_students_adapter_is_a_model_even_on_another_adapter(model_folder, tmp_path):
    tuned(model_folder, LoraConfig(target_modules=["q_proj", "lm_head"]), tmp_path / "tuned")
    student = uqlit.distill(TEACHER, TEXTS, backbone=tmp_path / "tuned", epochs=0)
    for weight in student.body.parameters():
        if weight.requires_grad:
            weight.data += 0.05
    student.save(tmp_path / "student")
    model = uqlit.load_model(tmp_path / "student" / "adapter")
    torch.testing.assert_close(model.net(IDS).logits, student.body.eval().model.net(IDS).logits)


def test_adapters_that_cannot_run_are_refused(model_folder, tmp_path):
    tuned(model_folder, PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2), tmp_path / "prompt")
    with pytest.raises(uqlit.InputError, match="works through the prompt"):
        uqlit.load_model(tmp_path / "prompt")

    deeper = tiny_net(num_hidden_layers=3)
    deeper.name_or_path = str(model_folder)
    tuned(model_folder, LoraConfig(target_modules=["q_proj"]), tmp_path / "deeper", deeper)
    with pytest.raises(uqlit.InputError, match="does not fit the layers"):
        uqlit.load_model(tmp_path / "deeper")


def test_a_reward_model_is_refused(tmp_path):
    AutoModelForSequenceClassification.from_config(tiny_config("llama")).save_pretrained(tmp_path)
    with pytest.raises(uqlit.InputError, match="no weights for its output layer"):
        uqlit.load_model(tmp_path)


def test_a_gemma_that_reads_both_ways_is_run_as_an_encoder(tmp_path):
    net = AutoModel.from_config(tiny_config("gemma3_text", use_bidirectional_attention=True)).eval()
    net.save_pretrained(tmp_path)
    tiny_tokenizer().save_pretrained(tmp_path)
    student = uqlit.distill(TEACHER, TEXTS, backbone=tmp_path, epochs=0)
    assert isinstance(student.body, EncoderBody)
    queries = student.body.queries(TEXTS, student.task)
    ids = torch.tensor([queries[0].context])
    (expected,) = student.body.pooler(net(ids).last_hidden_state, torch.ones_like(ids))
    torch.testing.assert_close(student.body.eval()(queries).pooled[0], expected, atol=1e-4, rtol=0)


def test_no_cache_is_kept_when_it_is_switched_off(model_folder):
    assert uqlit.load_model(model_folder, cache=False).cache is None
    with pytest.raises(uqlit.InputError, match="must be a folder"):
        uqlit.load_model(model_folder, cache=True)


def test_other_weights_in_the_base_folder_are_noticed(tmp_path, recwarn):
    base = save_model(tiny_model(), tmp_path / "base")
    uqlit.distill(TEACHER, TEXTS, backbone=base, epochs=0).save(tmp_path / "student")

    save_model(tiny_model(), base)  # the same weights, in new files
    uqlit.load(tmp_path / "student", dtype="float16")
    uqlit.load(tmp_path / "student", backbone=shutil.copytree(base, tmp_path / "moved"))
    assert not [warning for warning in recwarn if "not those" in str(warning.message)]

    nearly = tiny_model()
    nearly.net.model.norm.weight.data[3] += 1e-3
    save_model(nearly, base)
    with pytest.raises(uqlit.InputError, match="not those that this student was trained on"):
        uqlit.load(tmp_path / "student")
    with pytest.warns(UserWarning, match="not those"):
        uqlit.load(tmp_path / "student", backbone=base)


@pytest.fixture
def released(tmp_path):
    """A student that 0.1 stored on 5 May 2025, and its base model."""
    folder = shutil.copytree(Path(__file__).parent / "stored" / "0.1", tmp_path / "stored")
    fill(folder)
    noon = datetime(2025, 5, 5, 12).timestamp()
    os.utime(folder / "adapter" / "adapter" / "adapter_model.safetensors", (noon, noon))
    return folder / "adapter", folder / "base"


def test_a_released_student_keeps_its_prompt(released, tmp_path):
    folder, base = released
    (base / "chat_template.jinja").write_text(CHANNEL.jinja)
    expected = "2025-05-05" + TURN.format(question="No\nBad?") + "It is best described as"
    model = uqlit.load_model(base)
    student = uqlit.load(folder, backbone=model)
    assert prompt_of(student) == expected
    assert model.chat.settings == ChatSettings()

    student.save(tmp_path / "again")
    assert prompt_of(uqlit.load(tmp_path / "again")) == expected

    chinese = uqlit.Task(["正面", "负面"], "{text}", "这条评论是")
    (query,) = student.body.queries(["No"], chinese)
    assert model.tokenizer.decode(query.context + query.labels[0]).endswith("是 正面")


def test_a_released_student_keeps_its_merged_adapter(released, tmp_path):
    folder, base = released
    tuned(base, LoraConfig(target_modules=["q_proj"]), tmp_path / "tuned")
    tokenizer_with(THINKING).save_pretrained(tmp_path / "tuned")
    model = uqlit.load_model(base)
    model.net = PeftModel.from_pretrained(model.net, tmp_path / "tuned").merge_and_unload()
    expected = uqlit.load(folder, backbone=model).predict(TEXTS).probs
    np.testing.assert_allclose(uqlit.load(folder, backbone=tmp_path / "tuned").predict(TEXTS).probs, expected)
