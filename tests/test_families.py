"""One contract for every family of local models: uqlit says what a plain pass says, or refuses in one line.

The plain pass shares nothing with uqlit: it has its own network, and a prompt that families.py writes out.
"""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import CONFIG_MAPPING, AutoModelForCausalLM, BitsAndBytesConfig

import uqlit
from families import REFUSED, SUPPORTED
from tiny import tiny_config, tiny_net, tiny_tokenizer
from uqlit.models.answers import Sampling, as_chat
from uqlit.models.local.tree import takes_tree

pytestmark = pytest.mark.filterwarnings("ignore:.*(tie_word_embeddings|save_embedding_layers)")

TASK = uqlit.Task(["positive", "not very good"], ["{text} Good?", "{text}"], ["It is", ""])
TEXTS = ["Does the job.", "No", "It broke within a day.", "A joy.", "Awful.", "Fine, I suppose."]
QUESTIONS = ["Why?", "What is it made of?"]
RESPONSE = "It is good."


class Plain:
    """A network and its prompt, run one unpadded sequence at a time."""

    def __init__(self, net, template):
        self.net = net
        self.template = template
        self.tokenizer = tiny_tokenizer()

    def prompt(self, question):
        return self.template.expected.format(question=question)

    @torch.no_grad()
    def logprobs(self, ids):
        return self.net(input_ids=torch.tensor([ids]), use_cache=False).logits[0].log_softmax(-1)

    def of_tokens(self, context, ids):
        return self.logprobs(context + ids)[len(context) - 1 : -1][range(len(ids)), ids].numpy()

    def of_labels(self, n, text):
        before = self.prompt(TASK.prompts[n].format(text=text))
        if TASK.answer[n]:
            before, space = before + self.template.space + TASK.answer[n], " "
        else:
            space = self.template.space
        context = self.tokenizer.encode(before)
        wholes = [self.tokenizer.encode(before + space + label) for label in TASK.labels]
        return [self.of_tokens(context, whole[len(context) :]).sum() for whole in wholes]

    def greedy(self, question, prefix, length):
        context = self.tokenizer.encode(self.prompt(question))
        ids = list(prefix)
        while len(ids) < length:
            token = int(self.logprobs(context + ids)[-1].argmax())
            if token == self.tokenizer.eos_token_id:
                break
            ids.append(token)
        return self.tokenizer.decode(ids, skip_special_tokens=True)


def save_family(family, folder):
    """Saves the model as its users would have it. Gives its folder, and its network."""
    net = tiny_net(family.kind, **({"tie_word_embeddings": True} if family.kind == "llama" else {}))
    tokenizer = tiny_tokenizer()
    base = folder / "base"
    net.save_pretrained(base)
    if family.bits:
        bits = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
        net = AutoModelForCausalLM.from_pretrained(base, quantization_config=bits, device_map="cpu")
        base = folder / "quantised"
        net.save_pretrained(base)
        for module in net.modules():
            module.support_avx512bf16_for_cpu = False  # or some CPUs would compute in bfloat16
    top = base
    if family.adapter:
        tokenizer.save_pretrained(base)  # with another template than the adapter's
        net.name_or_path = str(base)
        net = get_peft_model(net, LoraConfig(init_lora_weights=False, **family.adapter)).eval()
        top = folder / "tuned"
        net.save_pretrained(top, save_embedding_layers=False)
    tokenizer.chat_template = family.template.jinja
    tokenizer.save_pretrained(top)
    return top, net


def assert_labels(model, plain):
    rows = [(n, text) for n in (0, 1) for text in TEXTS[:2]]
    scores = model.label_logprobs([TASK.prompt(n, text) for n, text in rows], TASK.labels)
    np.testing.assert_allclose(scores.logprobs, [plain.of_labels(*row) for row in rows], atol=1e-3)


def assert_rollouts(model, plain):
    greedy = Sampling(max_new_tokens=3, temperature=0, samples=2)
    chat = as_chat(QUESTIONS[0])
    written, supplied = model.answers([chat, chat], [None, RESPONSE], greedy, [0, 1])
    assert written.text == plain.greedy(QUESTIONS[0], (), 3)

    last = len(supplied.cuts) - 2
    cut = supplied.cuts[last]
    (rollouts,) = model.continuations([supplied], [[last]], greedy, [0])
    expected = plain.greedy(QUESTIONS[0], supplied.ids[: cut.token], len(supplied.ids))
    assert [RESPONSE[: cut.char] + text for text in rollouts.texts[last]] == [expected] * 2


def assert_check(model, plain):
    checked = uqlit.Check(model, "exact", samples=2, max_new_tokens=2).score(QUESTIONS, [RESPONSE] * 2)
    ids = plain.tokenizer.encode(RESPONSE) + [plain.tokenizer.eos_token_id]
    for question, answer in zip(QUESTIONS, checked, strict=True):
        context = plain.tokenizer.encode(plain.prompt(question))
        assert answer.logprob == pytest.approx(plain.of_tokens(context, ids).sum(), abs=1e-3)

    answers = model.answers(list(map(as_chat, QUESTIONS)), [RESPONSE] * 2, Sampling(2, 0), [0, 1])
    together = model.read_answers(answers, [0.5, 1])[0].states
    assert together.shape == (2 * 3 * 32,)
    np.testing.assert_allclose(together, model.read_answers(answers[:1], [0.5, 1])[0].states, atol=1e-3)


def with_student(net, folder):
    """`net`, with the student's adapter put on it by PEFT."""
    if not isinstance(net, PeftModel):
        return PeftModel.from_pretrained(net, folder, strict_adapter_check="error")
    net.load_adapter(folder, "student", strict_adapter_check="error")
    net.base_model.set_adapter(["default", "student"])
    return net


def assert_student(model, plain, folder):
    probs = [[[0.9, 0.1]], [[0.1, 0.9]]] * 3
    teacher = uqlit.ArrayTeacher(TEXTS, probs, TASK.labels)
    student = uqlit.distill(teacher, TEXTS, backbone=model, task=TASK, epochs=1)
    body = student.body
    queries = body.queries(TEXTS[:2], student.task)

    # Training keeps the best epoch, which may be the start. So one more step is made to count.
    weights = [weight for weight in body.parameters() if weight.requires_grad]
    body(queries).logprobs.sum().backward()
    torch.optim.Adam(weights, lr=0.02).step()
    blocks = [w for name, w in body.named_parameters() if "lora_B.default" in name and "lm_head" not in name]
    assert any(weight.any() for weight in blocks)

    student.save(folder)
    with torch.no_grad():
        logprobs = body.eval()(queries).logprobs
    if type(model.net) is not type(getattr(plain.net, "get_base_model", lambda: plain.net)()):
        plain.net = copy.deepcopy(model.net)  # the class without the part that reads images
    plain.net = with_student(plain.net, folder / "adapter")
    np.testing.assert_allclose(logprobs, [plain.of_labels(0, text) for text in TEXTS[:2]], atol=1e-3)

    expected = student.predict(TEXTS[:2]).probs
    for again in (uqlit.load(folder).merge(), pickle.loads(pickle.dumps(student))):
        np.testing.assert_allclose(again.predict(TEXTS[:2]).probs, expected, atol=1e-3)


@pytest.mark.parametrize("family", SUPPORTED, ids=lambda family: family.name)
def test_a_family_agrees_with_a_plain_pass(family, tmp_path):
    if family.name == "Qwen4" and family.kind not in CONFIG_MAPPING:
        pytest.skip("This family is newer than the oldest transformers that uqlit allows.")
    folder, net = save_family(family, tmp_path)
    model = uqlit.load_model(folder, device="cpu")
    plain = Plain(net, family.template)
    assert takes_tree(model.net, 100) == family.tree
    assert_rollouts(model, plain)
    assert_check(model, plain)
    assert_labels(model, plain)
    assert_student(model, plain, tmp_path / "student")


@pytest.mark.parametrize("refusal", REFUSED, ids=lambda refusal: refusal.name)
def test_a_model_is_refused_in_one_line(refusal, tmp_path):
    tiny_net().save_pretrained(tmp_path)
    tiny_tokenizer().save_pretrained(tmp_path)
    tiny_config(refusal.kind, **refusal.settings).save_pretrained(tmp_path)
    with pytest.raises(uqlit.InputError, match=refusal.cause) as error:
        uqlit.load_model(tmp_path)
    assert "\n" not in str(error.value)


def test_the_reference_page_lists_them_all():
    page = (Path(__file__).parent.parent / "nbs/reference/models.ipynb").read_text()
    assert [model.name for model in [*SUPPORTED, *REFUSED] if f"| {model.name} |" not in page] == []
