"""Teachers other than the prompt ensemble, encoder students, and labels in the loss."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import uqlit
from tiny import tiny_model
from uqlit.teachers.laplace import linearised

CLASSES = ["negative", "positive"]
WORDS = {"negative": "broke waste poor never", "positive": "love great best happy"}


def reviews(count, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.choice(CLASSES, count).tolist()
    return [" ".join(rng.choice(WORDS[label].split(), rng.integers(5, 9))) for label in labels], labels


def knowing(texts, labels, sure=0.9):
    probs = np.where(np.eye(2)[[CLASSES.index(label) for label in labels]], sure, 1 - sure)
    return uqlit.ArrayTeacher(texts, np.stack([probs, 0.9 * probs + 0.05], 1), CLASSES)


@pytest.mark.parametrize("kind", ["llama", "gpt2", "t5"])
@pytest.mark.parametrize("make", [uqlit.LaplaceLoRA, uqlit.LoRAEnsemble])
def test_a_weight_teacher_learns_from_labels_and_teaches(make, kind, task):
    model = tiny_model(kind)
    texts, labels = reviews(80)
    new, truth = reviews(30, seed=1)
    before = {name: weight.clone() for name, weight in model.net.state_dict().items()}
    members = 32 if make is uqlit.LaplaceLoRA else 2
    teacher = make(model, task, members=members, epochs=6, learning_rate=1e-2)
    teacher.fit([*texts, "no label"], [*labels, None])
    with pytest.warns(UserWarning, match="empty"):
        prediction = teacher.predict([*new, ""])
    assert uqlit.evaluate(prediction, [*truth, None])["accuracy"] > 0.7
    assert prediction.status[-2:] == ["ok", "empty"] and (prediction.epistemic[:-1] > 0).all()
    with torch.no_grad():
        np.testing.assert_allclose(
            teacher.weights_ @ teacher.members(new[:1]), prediction.probs[:1], atol=1e-4
        )
    assert teacher.predict([]).probs.shape == (0, 2)
    assert uqlit.distill(teacher, new, epochs=1).predict(new).status == ["ok"] * 30
    assert all(torch.equal(before[name], weight) for name, weight in model.net.state_dict().items())


def test_laplace_members_follow_the_network_for_small_steps(task):
    teacher = uqlit.LaplaceLoRA(tiny_model(), task, epochs=2, learning_rate=1e-2).fit(*reviews(20))
    (query,) = teacher._tuned[0].body.queries(["love waste"], teacher.task)
    step = 0.003 * teacher._steps[:1]
    start = teacher._log_probs(query)
    expected = linearised(start, teacher._layers, step)[0]
    weights = [layer.weight for layer in teacher._layers]
    torch.nn.utils.vector_to_parameters(torch.nn.utils.parameters_to_vector(weights) + step[0], weights)
    before = start.exp().detach().numpy()
    after = teacher._log_probs(query).exp().detach().numpy()
    np.testing.assert_allclose(after - before, expected - before, rtol=0.1)


@pytest.mark.parametrize("make", [uqlit.LaplaceLoRA, uqlit.LoRAEnsemble])
def test_a_weight_teacher_needs_labels_and_fitting(make, task):
    with pytest.raises(uqlit.InputError, match="at least 10"):
        make(tiny_model(), task).fit(*reviews(9))
    with pytest.raises(uqlit.InputError, match="not been fitted"):
        make(tiny_model(), task).predict(["Fine."])


def test_an_array_of_the_wrong_shape_is_named():
    with pytest.raises(uqlit.InputError, match=r"shape \(2 texts, members, 2 classes\)"):
        uqlit.ArrayTeacher(["a", "b"], [[0.5, 0.5]] * 2, CLASSES)


@pytest.mark.parametrize("recipe", ["default", "paper"])
@pytest.mark.parametrize("head", ["dirichlet", "softmax"])
def test_an_encoder_student_learns_and_survives_a_save(head, recipe, encoder, tmp_path):
    texts, labels = reviews(60)
    new, truth = reviews(30, seed=1)
    student = uqlit.distill(knowing(texts, labels), texts, None, head, encoder, recipe=recipe, epochs=2)
    with pytest.warns(UserWarning):
        prediction = student.predict([*new, " ", "love " * 900])
    assert uqlit.evaluate(prediction, [*truth, None, None])["accuracy"] > 0.9
    assert prediction.status[-3:] == ["ok", "empty", "truncated"]
    assert student.predict([]).probs.shape == (0, 2)
    np.testing.assert_allclose(student.predict(new[:1]).probs, prediction.probs[:1], atol=1e-4)
    student.save(tmp_path)
    assert uqlit.load(tmp_path).predict(new).to_frame().equals(student.predict(new).to_frame())
    with pytest.raises(uqlit.InputError, match="reads no prompt"):
        student.predict(new, uqlit.Task(["a", "b"]))


def test_an_encoder_student_in_a_fresh_process(encoder, tmp_path):
    texts, labels = reviews(30)
    student = uqlit.distill(knowing(texts, labels), texts, backbone=encoder, epochs=1)
    student.save(tmp_path)
    script = f"import uqlit; print(uqlit.load({str(tmp_path)!r}).predict(['love it']).epistemic[0])"
    assert float(subprocess.check_output([sys.executable, "-c", script])) == pytest.approx(
        student.predict(["love it"]).epistemic[0]
    )


@pytest.mark.parametrize("kind", ["llama", "t5", "encoder"])
def test_a_few_labels_outweigh_a_teacher_that_guesses(kind, encoder):
    texts, labels = reviews(120)
    new, truth = reviews(60, seed=1)
    guessing = knowing(texts, np.random.default_rng(2).choice(CLASSES, 120), sure=0.6)

    def accuracy(**options):
        backbone = encoder if kind == "encoder" else tiny_model(kind)
        student = uqlit.distill(
            guessing, texts, labels[:30] + [None] * 90, backbone=backbone, epochs=1, **options
        )
        return uqlit.evaluate(student.predict(new), truth)["accuracy"]

    assert accuracy() > 0.9 and accuracy(label_weight=0) < 0.8


@pytest.mark.parametrize("kind", ["llama", "t5", "encoder"])
def test_epistemic_uncertainty_rises_on_other_text_and_the_probabilities_stay(kind, encoder, sample):
    texts, labels = reviews(100)
    student = uqlit.distill(
        knowing(texts, labels), texts, backbone=encoder if kind == "encoder" else tiny_model(kind), epochs=1
    )
    familiar = student.predict(reviews(60, seed=1)[0])
    other = student.predict(sample.text)
    assert uqlit.ood.separation(familiar, other).auroc["epistemic"] > 0.95
    student.head.familiarity.marks.zero_()
    student.neighbours = None
    plain = student.predict(sample.text)
    assert (plain.probs == other.probs).all() and plain.epistemic.mean() < other.epistemic.mean() / 3
