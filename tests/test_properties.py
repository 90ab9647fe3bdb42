"""What must hold of every teacher, student and judge, on seeded random input."""

import numpy as np
import pytest
import torch
from transformers import BertConfig, BertForSequenceClassification

import uqlit
from providers import Provider
from test_students import fitted
from tiny import save_model, tiny_model
from uqlit.trust.judges import CheckedJudge, Pair
from uqlit.trust.local_judges import as_judge

RNG = np.random.default_rng(0)
WORDS = [*" ".join(uqlit.load_sample().text[:20]).split(), "{text}", "<|end|>", "🙂", "007", "\n"]
TEXTS = [" ".join(["a", *RNG.choice(WORDS, size)]) for size in (1, 2, 5, 9, 30, 120)]
TEXTS += [TEXTS[2], " "]


def assert_entropies(total, aleatoric, epistemic, classes):
    assert (np.array([total, aleatoric, epistemic]) >= -1e-9).all()
    assert (total <= np.log(classes) + 1e-9).all()
    np.testing.assert_allclose(aleatoric + epistemic, total, atol=1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_entropies_are_bounded_and_add_up(seed):
    rng = np.random.default_rng(seed)
    members = rng.integers(1, 12)
    classes = rng.integers(2, 80)
    probs = rng.dirichlet(np.full(classes, 10 ** rng.uniform(-2, 2)), (50, members))
    assert_entropies(*uqlit.entropy.decompose(probs, rng.dirichlet(np.ones(members))), classes)
    assert_entropies(*uqlit.dirichlet.decompose(10 ** rng.uniform(-4, 6, (50, classes))), classes)


@pytest.fixture(scope="module")
def server():
    with Provider() as provider:
        yield provider


@pytest.fixture
def make(model_folder, encoder, task, sample, server):
    hosted = uqlit.load_model("openai:mock", base_url=server.url)
    model = uqlit.load_model(model_folder)
    rows = (sample.text, sample.label)
    tuning = {"members": 2, "epochs": 1}
    table = np.random.default_rng(0).dirichlet([1, 1], (len(TEXTS), 3))
    return {
        "prompts": lambda: uqlit.PromptEnsemble(model, task).fit(*rows),
        "prompts, paper": lambda: uqlit.PromptEnsemble(tiny_model("t5"), task, recipe="paper", shots=1).fit(
            *rows
        ),
        "hosted": lambda: uqlit.PromptEnsemble(hosted, task).fit(*rows),
        "array": lambda: uqlit.ArrayTeacher(TEXTS, table, task.labels),
        "laplace": lambda: uqlit.LaplaceLoRA(model, task, **tuning).fit(*rows),
        "adapters": lambda: uqlit.LoRAEnsemble(model, task, **tuning).fit(*rows),
        "student": lambda: fitted(model, sample, epochs=1),
        "student, softmax": lambda: fitted(model, sample, epochs=1, head="softmax"),
        "student, paper": lambda: fitted(tiny_model("bloom"), sample, epochs=1, recipe="paper"),
        "student, encoder": lambda: fitted(encoder, sample, epochs=1),
    }


TEACHERS = ["prompts", "prompts, paper", "hosted", "array", "laplace", "adapters"]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "kind", [*TEACHERS, "student", "student, softmax", "student, paper", "student, encoder"]
)
def test_a_classifier_keeps_the_contract(kind, make):
    model = make[kind]()
    whole = model.predict(TEXTS)
    assert whole.classes == model.classes and whole.status == ["ok"] * 7 + ["empty"]
    assert np.isnan(whole.probs[7]).all() and whole.predicted[7] is None and np.ptp(whole.probs[:7, 0]) > 1e-3
    np.testing.assert_allclose(whole.probs[:7].sum(-1), 1)
    if "softmax" not in kind:
        assert_entropies(whole.total[:7], whole.aleatoric[:7], whole.epistemic[:7], 2)
    if kind in TEACHERS:
        np.testing.assert_allclose(model.weights_ @ model.members(TEXTS), whole.probs, atol=1e-4)
    for rows in [np.random.default_rng(0).permutation(8), [0], [5], [0, 5]]:  # order, batch and padding
        part = model.predict([TEXTS[i] for i in rows])
        np.testing.assert_allclose(part.probs, whole.probs[rows], atol=1e-4)
        np.testing.assert_allclose(part.epistemic, whole.epistemic[rows], atol=1e-4)
    assert len(model.predict([])) == 0


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("head", ["token", "paper"])
def test_a_trust_student_keeps_the_contract(head, model_folder, encoder):
    taught = uqlit.Trust(model_folder, lambda a, b: len(a) % 2, max_new_tokens=4).score(TEXTS[:5])
    student = uqlit.distill_trust(taught, encoder, head=head, epochs=1)
    whole = student.score(TEXTS, TEXTS[::-1]).trust
    assert np.isnan(whole[[0, 7]]).all() and (abs(whole[1:7] - 0.5) < 0.5).all()
    for rows in ([6, 2, 4, 1], [1], [5]):
        part = student.score([TEXTS[i] for i in rows], [TEXTS[7 - i] for i in rows])
        np.testing.assert_allclose(part.trust, whole[rows], atol=1e-5)


@pytest.fixture(scope="module")
def entailment(tmp_path_factory):
    model = tiny_model()
    labels = dict(enumerate(["entailment", "neutral", "contradiction"]))
    torch.manual_seed(0)
    sizes = {"vocab_size": 600, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    model.net = BertForSequenceClassification(BertConfig(**sizes, id2label=labels, initializer_range=0.3))
    return save_model(model, tmp_path_factory.mktemp("entailment"))


@pytest.mark.parametrize("kind", ["exact", "function", "embedding", "entailment", "model"])
def test_a_judge_keeps_the_contract(kind, model_folder, encoder, entailment):
    names = {
        "embedding": f"embedding:{encoder}",
        "entailment": f"entailment:{entailment}",
        "model": model_folder,
    }
    names |= {"exact": "exact", "function": lambda a, b: 1 / (1 + abs(len(a) - len(b)))}

    def judged(pairs):
        return CheckedJudge(as_judge(names[kind])).similarity(pairs)

    pairs = [Pair("Why?", a, b) for a in TEXTS[:6:2] for b in TEXTS[:6]]
    whole = judged(pairs)
    assert ((whole >= 0) & (whole <= 1)).all() and whole[0] == 1 > whole.min()
    np.testing.assert_allclose(judged([pair.swapped() for pair in pairs[::-1]]), whole[::-1], atol=1e-4)
    np.testing.assert_allclose(judged(pairs[1:2]), whole[1:2], atol=1e-4)
    assert len(judged([])) == 0
