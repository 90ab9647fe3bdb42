import json
import math
import subprocess
import sys

import numpy as np
import pytest
import torch

import uqlit
from tiny import tiny_model
from uqlit.students.lora import LoraBody, block_of

VARIANTS = [
    {"head": head, "recipe": recipe, "alpha0": alpha0}
    for recipe in ("default", "paper")
    for head, alpha0 in [("dirichlet", None), ("dirichlet", 10.0), ("softmax", None)]
]


class ByLength:
    """The least that a teacher can be: no task and no model. Long texts are positive."""

    classes = ["negative", "positive"]
    weights_ = np.array([0.7, 0.3])

    def members(self, texts):
        return np.array(
            [[[0.1, 0.9], [0.2, 0.8]] if len(t) > 50 else [[0.95, 0.05], [0.7, 0.3]] for t in texts]
        )


def by_length(texts):
    return ["positive" if len(text) > 50 else "negative" for text in texts]


def fitted(model, sample, **options):
    options = {"epochs": 2, "learning_rate": 3e-3, **options}
    return uqlit.distill(ByLength(), sample.text, by_length(sample.text), backbone=model, **options)


def test_the_default_heads_learn_the_same_mean(model_folder, sample):
    dirichlet, softmax = (fitted(model_folder, sample, head=head) for head in ("dirichlet", "softmax"))
    np.testing.assert_allclose(
        dirichlet.predict(sample.text).probs, softmax.predict(sample.text).probs, atol=1e-3
    )


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_every_head_learns_and_survives_a_save(variant, model_folder, sample, tmp_path):
    model = uqlit.load_model(model_folder)
    labels = by_length(sample.text)
    student = fitted(model, sample, **variant, epochs=8, label_weight=0)
    untrained = fitted(model, sample, **variant, epochs=0)
    prediction = student.predict(sample.text)
    nll = uqlit.evaluate(prediction, labels)["nll"]
    assert nll < min(0.6, uqlit.evaluate(untrained.predict(sample.text), labels)["nll"])
    assert nll == pytest.approx(min(epoch.score for epoch in student.history_), abs=1e-4)
    if variant["head"] == "softmax":
        assert np.isnan([prediction.aleatoric, prediction.epistemic]).all()
    else:
        np.testing.assert_allclose(prediction.aleatoric + prediction.epistemic, prediction.total)
    if variant["alpha0"]:
        np.testing.assert_allclose(
            prediction.epistemic, uqlit.dirichlet.decompose(10 * prediction.probs).epistemic
        )
    student.save(tmp_path)
    assert uqlit.load(tmp_path).predict(sample.text).to_frame().equals(prediction.to_frame())


# The attention projections in one block. T5's are in its encoder, its decoder and between the two.
PROJECTIONS = {"llama": 4, "mistral": 4, "qwen2": 4, "gpt2": 2, "t5": 12, "bloom": 2}


@pytest.mark.parametrize("kind", PROJECTIONS)
def test_every_architecture_trains_and_the_base_is_untouched(kind, sample, tmp_path):
    model = tiny_model(kind)
    weights = {k: v.clone() for k, v in model.net.state_dict().items()}
    state = torch.get_rng_state()
    student = fitted(model, sample)
    assert torch.equal(torch.get_rng_state(), state)
    # Each B starts at zero. Those of the upper block and of the output layer must have moved.
    moved = [name for name, p in student.body.named_parameters() if "lora_B" in name and p.any()]
    assert [block_of(name) for name in moved] == [1] * PROJECTIONS[kind] + [math.inf]
    assert list(model.net.state_dict()) == list(weights)
    assert all(torch.equal(weights[k], v) for k, v in model.net.state_dict().items())
    assert all(p.requires_grad for p in model.net.parameters())
    student.save(tmp_path)
    again = uqlit.load(tmp_path, backbone=model)
    np.testing.assert_array_equal(again.predict(sample.text).probs, student.predict(sample.text).probs)


def test_a_fresh_process_predicts_the_same_without_the_heavy_imports(model_folder, sample, tmp_path):
    student = fitted(model_folder, sample)
    texts = list(sample.text)
    student.save(tmp_path)
    script = f"""
import json, sys
sys.modules.update(dict.fromkeys("altair datasets openai ray nbdev fastcore typer tomli_w".split()))
import uqlit
uqlit.distill, uqlit.PromptEnsemble
p = uqlit.load({str(tmp_path)!r}).predict({texts!r})
print(json.dumps([p.probs.tolist(), p.epistemic.tolist()]))
"""
    probs, epistemic = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    np.testing.assert_allclose(probs, student.predict(texts).probs, atol=1e-9)
    np.testing.assert_allclose(epistemic, student.predict(texts).epistemic, atol=1e-9)


def test_the_seed_decides(sample):
    first, same, other = (
        fitted(tiny_model(), sample, seed=seed).predict(["Hm."]).probs for seed in (1, 1, 2)
    )
    assert (first == same).all() and (first != other).all()


def test_training_without_labels(sample):
    student = uqlit.distill(ByLength(), sample.text, backbone=tiny_model(), epochs=6, learning_rate=3e-3)
    assert uqlit.evaluate(student.predict(sample.text), by_length(sample.text))["accuracy"] > 0.6


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_a_student_takes_another_task(recipe, sample):
    student = fitted(tiny_model(), sample, recipe=recipe)
    prediction = student.predict(["Who won?"], task=uqlit.Task(["sport", "food and drink", "science"]))
    assert prediction.classes == ["sport", "food and drink", "science"]
    assert prediction.probs.sum() == pytest.approx(1) and prediction.epistemic[0] > 0


def test_blank_and_very_long_texts_train_and_keep_their_rows(sample):
    texts = [*sample.text[:8], "", "word " * 3000]
    student = uqlit.distill(ByLength(), texts, backbone=tiny_model(), epochs=1, batch_size=16, seed=1)
    with pytest.warns(UserWarning) as caught:
        prediction = student.predict(texts[-3:])
    assert prediction.status == ["ok", "empty", "truncated"] and len(caught) == 2
    assert np.isnan(prediction.total).tolist() == [False, True, False]


def test_checkpointing_never_sends_gradients_below_the_adapter(task):
    body = LoraBody(tiny_model(), upper_half=True).train()
    lower_block = body.model.net.model.layers[0]
    needs_gradient = []
    lower_block.register_forward_hook(
        lambda block, inputs, output: needs_gradient.append(output.requires_grad)
    )
    for checkpointing in (True, False):
        body.checkpointing = checkpointing
        body(body.queries(["It broke."], task)).logprobs.sum().backward()
        assert body.model.net.is_activation_checkpointing == checkpointing
    assert needs_gradient == [False, False]


def test_a_student_takes_what_its_teacher_offers(sample):
    teacher = ByLength()
    teacher.task = uqlit.Task(teacher.classes, ["{text}\nGood?", "{text}\nBad?"])
    teacher.weights_ = np.array([0.3, 0.7])
    teacher.model = tiny_model("gpt2")
    teacher.recipe = "paper"
    student = uqlit.distill(teacher, sample.text, epochs=0)
    assert student.task.prompts == ["{text}\nBad?"]
    assert student.body.model.net.config.model_type == "gpt2"
    assert student.head_settings.recipe == "paper"


def test_only_the_papers_link_collapses(sample, recwarn):
    model = tiny_model("phi")
    model.net.lm_head.bias.data -= 200  # changes nothing that the model says
    fitted(model, sample)
    assert not [w for w in recwarn if "collapsed" in str(w.message)]
    with pytest.warns(UserWarning, match="collapsed"):
        fitted(model, sample, recipe="paper")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"head": "sigmoid"}, "Unknown head"),
        ({"head": "softmax", "alpha0": 3}, "Only the dirichlet"),
        ({"alpha0": 0}, "above 0"),
        ({"label_weight": 2}, "from 0 to 1"),
        ({"label_weight": 0.5, "recipe": "paper"}, "no labels in its loss"),
        ({"task": uqlit.Task(["a", "b"])}, "must be the teacher's"),
    ],
)
def test_bad_settings(options, message, sample):
    with pytest.raises(uqlit.InputError, match=message):
        fitted("no model is loaded", sample, **options)
