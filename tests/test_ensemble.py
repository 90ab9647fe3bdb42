import numpy as np
import pytest
from scipy.special import log_softmax

import uqlit
from tiny import tiny_model
from uqlit.models.protocols import LabelScores
from uqlit.teachers.base import PromptWeighted


class Leaning:
    """Reads the label off the text, but leans hard to the first one. Its first prompt is the sharpest."""

    name = "leaning"

    def __init__(self, mass=0.5):
        self.asked = []
        self.mass = mass

    def label_logprobs(self, prompts, labels, advance=None):
        self.asked += prompts
        sharpness = [3 if prompt.after == "?" else 1 for prompt in prompts]
        logits = [[6, s * (1 if "good" in prompt.text else -1)] for prompt, s in zip(prompts, sharpness)]
        return LabelScores(log_softmax(logits, -1) + np.log(self.mass), ["ok"] * len(prompts))


TASK = uqlit.Task(["no", "yes"], ["{text}?", "{text}!"])
TEXTS = [f"{word} {i}" for i in range(20) for word in ("bad", "good")]
LABELS = ["no", "yes"] * 20


@pytest.mark.parametrize(
    ("recipe", "labels", "accuracy"), [("default", LABELS, 1), ("default", None, 1), ("paper", LABELS, 0.5)]
)
def test_label_bias_is_removed_except_in_the_paper_recipe(recipe, labels, accuracy):
    teacher = uqlit.PromptEnsemble(Leaning(), TASK, recipe=recipe).fit(TEXTS, labels)
    assert uqlit.evaluate(teacher.predict(TEXTS), LABELS)["accuracy"] == accuracy


def test_weights_follow_the_labels_and_are_equal_without_them():
    teacher = uqlit.PromptEnsemble(Leaning(), TASK)
    assert teacher.fit(TEXTS[:18], LABELS[:18]).weights_[0] > 0.55  # too few labels to calibrate
    assert teacher.scale_.tolist() == [1, 1]
    assert teacher.fit(TEXTS, [None] * 40).weights_.tolist() == [0.5, 0.5]


def test_a_timid_teacher_is_calibrated_except_in_the_paper_recipe():
    default = uqlit.PromptEnsemble(Leaning(), TASK).fit(TEXTS, LABELS)
    paper = uqlit.PromptEnsemble(Leaning(), TASK, recipe="paper").fit(TEXTS, LABELS)
    assert default.predict(TEXTS).confidence.min() > 0.95 and default.scale_[1] > default.scale_[0] > 1
    assert paper.scale_.tolist() == [1, 1] and not paper.bias_.any()


def test_a_common_class_is_not_taken_for_a_bias():
    texts = TEXTS + [f"good again {i}" for i in range(200)]
    labels = LABELS + ["yes"] * 200
    even = uqlit.PromptEnsemble(Leaning(), TASK).fit(TEXTS, LABELS)
    uneven = uqlit.PromptEnsemble(Leaning(), TASK).fit(texts, labels)
    np.testing.assert_allclose(np.diff(uneven.bias_), np.diff(even.bias_), atol=0.1)


def test_each_prompt_has_its_own_examples_and_is_not_weighed_on_them():
    model = Leaning()
    teacher = uqlit.PromptEnsemble(model, TASK, shots=4, recipe="paper").fit(TEXTS, LABELS)
    first, second = teacher.examples_
    assert len({*first, *second}) == 8
    assert {prompt.examples for prompt in model.asked} == {first, second}
    rest = [i for i, row in enumerate(zip(TEXTS, LABELS)) if row not in first + second]
    expected = uqlit.bayespe.prompt_weights(teacher.members(TEXTS)[rest], [i % 2 for i in rest])
    np.testing.assert_allclose(teacher.weights_, expected)


def test_examples_need_labels():
    with pytest.raises(uqlit.InputError, match="labelled rows"):
        uqlit.PromptEnsemble(Leaning(), TASK, shots=2).fit(TEXTS)


def test_fit_and_distill_ask_about_each_text_once():
    model = Leaning()
    teacher = uqlit.PromptEnsemble(model, TASK).fit(TEXTS + TEXTS, LABELS + LABELS)
    student = uqlit.distill(teacher, TEXTS, LABELS, backbone=tiny_model(), epochs=2)
    assert len(model.asked) == len(TEXTS) * 2
    assert student.task.prompts == ["{text}?"]


def test_members_reuses_the_scores_of_fit_and_predict_asks_afresh():
    model = Leaning()
    teacher = uqlit.PromptEnsemble(model, TASK).fit(TEXTS, LABELS)
    model.asked.clear()
    members = teacher.members([TEXTS[0], "good and new"])
    assert {prompt.text for prompt in model.asked} == {"good and new"}
    prediction = teacher.predict([TEXTS[0], "good and new"])
    assert {prompt.text for prompt in model.asked} == {TEXTS[0], "good and new"}
    np.testing.assert_allclose(prediction.probs, teacher.weights_ @ members)


def test_only_a_prompt_ensemble_offers_prompt_weights():
    assert isinstance(uqlit.PromptEnsemble(Leaning(), TASK), PromptWeighted)
    assert not isinstance(uqlit.LoRAEnsemble(tiny_model(), TASK), PromptWeighted)


def test_low_label_mass_is_reported():
    with pytest.warns(UserWarning, match="hold only 0.10%"):
        uqlit.PromptEnsemble(Leaning(mass=0.001), TASK).fit(TEXTS)


def test_a_row_does_not_depend_on_its_company(sample, task):
    teacher = uqlit.PromptEnsemble(tiny_model(), task).fit(sample.text, sample.label)
    texts = list(sample.text[:5])
    with pytest.warns(UserWarning, match="1 of 6 texts were empty"):
        together = teacher.predict([None, *texts[::-1]])
    assert (together.predicted[0], together.status[0]) == (None, "empty")
    assert together.to_frame().iloc[0].drop("status").isna().all()
    np.testing.assert_allclose(
        together.probs[:0:-1], [teacher.predict([text]).probs[0] for text in texts], atol=1e-5
    )
    assert teacher.predict([]).probs.shape == (0, 2)
