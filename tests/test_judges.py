"""The judges on values, options, lists and JSON, and on encoders of every build."""

import json
import pickle
import random
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file
from transformers import BartConfig, BartForSequenceClassification

import uqlit
from tiny import save_model, tiny_model
from uqlit.baselines import meaning_groups, semantic_entropy
from uqlit.core.cache import Cache
from uqlit.trust.judges import Memo, Pair, exact
from uqlit.trust.local_judges import EmbeddingJudge, EntailmentJudge, as_judge
from uqlit.trust.parts import aligned
from uqlit.trust.rules import Relation, relation

NBS = Path(__file__).parent.parent / "nbs"
pytestmark = pytest.mark.filterwarnings("ignore:The judge .* cannot read")


@pytest.fixture(scope="module")
def judge():
    return as_judge()


def written(half):
    rows = pd.read_json(NBS / f"measurements/pairs/{half}.jsonl", lines=True, dtype=False)
    return list(map(Pair, rows.question, rows["first"], rows.second)), rows.agree.to_numpy()


def failed(judge, half):
    pairs, agree = written(half)
    similarity = judge.similarity(pairs)
    passed = np.where(agree, similarity > 0.5, similarity < 0.5)
    return [pair for pair, ok in zip(pairs, passed) if not ok]


def ruled(pair):
    return [part if isinstance(part, Relation) else relation(part) for part in aligned(pair)]


def test_every_development_pair_is_passed(judge):
    assert failed(judge, "development") == []


def test_nearly_every_unseen_pair_is_passed(judge):
    assert len(failed(judge, "unseen")) <= 4  # of 83


def test_similarity_has_no_direction_and_conflicts_are_never_grouped(judge):
    pairs, agree = written("development")
    swapped = [pair.swapped() for pair in pairs]
    np.testing.assert_allclose(judge.similarity(swapped), judge.similarity(pairs), atol=1e-4)
    assert np.minimum(judge.entails(pairs), judge.entails(swapped))[~agree].max() < 0.5


@pytest.mark.parametrize("answers", [("5", "-5"), ("7", "8"), ("1985", "1986"), ("猫", "狗")])
def test_an_even_split_has_the_entropy_of_a_coin(judge, answers):
    (groups,) = meaning_groups(["What is it?"], [answers * 3], judge.entails)
    assert semantic_entropy(groups) == pytest.approx(np.log(2))
    assert judge.similarity([Pair("What is it?", *answers)]) == 0


def test_entailment_has_a_direction(judge):
    pair = Pair("", '{"name": "Ana", "age": 30}', '{"name": "Ana"}')
    assert judge.entails([pair, pair.swapped()]).tolist() == [1, 0]
    assert judge.similarity([pair]) == 0.75


def test_short_answers_cost_one_short_pass_or_none(judge):
    question = "Which part of a cell makes most of the energy that the cell needs in order to live?"
    masks = []
    hook = judge.encoder.net.register_forward_pre_hook(
        lambda net, args, batch: masks.extend(batch["attention_mask"]), with_kwargs=True
    )
    judge.forget()
    pairs = [Pair(question, "Barack Obama", "Obama"), Pair(question, "mitochondria", "the cell wall")]
    same, different = judge.similarity(pairs)
    hook.remove()
    assert same == 1 and different < 0.1
    assert len(masks) == 1 and masks[0].sum() <= 25


def test_the_plain_judge_gives_its_stored_results_and_old_pickles_are_plain():
    plain = as_judge("nli")
    assert plain.name.startswith("nli:")
    stored = pd.read_csv(NBS / "results/judge-pairs.csv").query("judge == 'nli'").similarity[:4]
    pairs = written("development")[0][:4]
    np.testing.assert_allclose(plain.similarity(pairs), stored, atol=1e-3)
    del plain.plain
    np.testing.assert_allclose(plain.similarity(pairs), stored, atol=1e-3)


@pytest.mark.parametrize(
    "first, second", [("10²", "102"), ("1½", "11/2"), ("10₂", "102"), ("2⁻¹", "2-1"), ("x²", "x2")]
)
def test_the_exact_judge_keeps_digits_apart(first, second):
    assert exact(first, second) == 0
    assert exact(first, f" {first}.") == exact("H₂O", "h2o") == 1


@pytest.mark.parametrize("answers", [("猫", "狗"), ("😀", "😢"), ("It is a 猫.", "It is a 狗.")])
def test_words_that_the_embedding_judge_cannot_read_do_not_agree(answers):
    with pytest.warns(UserWarning, match="cannot read"):
        assert as_judge("embedding").similarity([Pair("", *answers)]) == 0


POOLED = {
    "cls_token": lambda states: states[0],
    "mean_tokens": lambda states: states.mean(0),
    "max_tokens": lambda states: states.amax(0),
    "lasttoken": lambda states: states[-1],
    "weightedmean_tokens": lambda states: torch.arange(1.0, len(states) + 1) @ states,
}


def write(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("mode", POOLED)
def test_embeddings_follow_the_models_files_in_any_batch(encoder, tmp_path, mode, dense):
    folder = shutil.copytree(encoder, tmp_path / "encoder")
    config = folder / "tokenizer_config.json"
    write(config, json.loads(config.read_text()) | {"padding_side": "left"})
    write(folder / "1_Pooling/config.json", {f"pooling_mode_{kind}": kind == mode for kind in POOLED})
    weight = torch.randn(8, 32, generator=torch.Generator().manual_seed(0)) / 100
    if dense:
        write(folder / "modules.json", [{"path": "2_Dense", "type": "sentence_transformers.models.Dense"}])
        sizes = {"in_features": 32, "out_features": 8, "bias": False}
        write(folder / "2_Dense/config.json", sizes | {"activation_function": "torch.nn.Identity"})
        save_file({"linear.weight": weight}, folder / "2_Dense/model.safetensors")
    judge = EmbeddingJudge(str(folder))
    texts = ["It broke.", "A joy from the start to the finish, and cheap too."]
    for text, vector in zip(texts, judge.embed(texts)):
        alone = judge.encoder.net(**judge.encoder.tokenizer(text, return_tensors="pt"))
        expected = POOLED[mode](alone.last_hidden_state[0].detach())
        expected = weight @ expected if dense else expected
        np.testing.assert_allclose(vector, expected / expected.norm(), atol=1e-5)


def test_an_unknown_pooling_is_refused(encoder, tmp_path):
    folder = shutil.copytree(encoder, tmp_path / "encoder")
    write(folder / "1_Pooling/config.json", {"pooling_mode": "median"})
    with pytest.raises(uqlit.InputError, match="no known pooling"):
        EmbeddingJudge(str(folder))


@pytest.fixture(scope="module")
def bart(tmp_path_factory):
    from tokenizers.processors import TemplateProcessing

    model = tiny_model()
    end = model.tokenizer.convert_tokens_to_ids("<|end|>")
    model.tokenizer.backend_tokenizer.post_processor = TemplateProcessing(
        "$A <|end|>", "$A <|end|> $B <|end|>", [("<|end|>", end)]
    )
    sizes = {"vocab_size": 600, "d_model": 16, "encoder_layers": 1, "decoder_layers": 1}
    sizes |= {"encoder_ffn_dim": 16, "decoder_ffn_dim": 16, "eos_token_id": end, "pad_token_id": 0}
    labels = dict(enumerate(["entailment", "neutral", "contradiction"]))
    model.net = BartForSequenceClassification(BartConfig(**sizes, id2label=labels))
    return str(save_model(model, tmp_path_factory.mktemp("bart")))


@pytest.mark.parametrize("plain", [False, True])
def test_a_special_token_in_an_answer_stays_text(bart, plain):
    pairs = [Pair("", "It broke <|end|> at once.", "It was a joy."), Pair("", "It broke.", "It was a joy.")]
    judge = pickle.loads(pickle.dumps(EntailmentJudge(bart, plain=plain)))
    assert np.isfinite(judge.similarity(pairs)).all()
    assert len(judge.similarity([])) == len(judge.entails([])) == 0


def test_the_plain_judge_reads_verdicts_cached_under_the_released_key(bart, tmp_path):
    judge = EntailmentJudge(bart, cache=Cache(tmp_path), plain=True)
    pair = Pair("Why?", "It broke.", "It works.")
    released = Memo(cache=Cache(tmp_path), identity=["entailment", judge.encoder.identity])
    released([pair], lambda pairs: np.array([[0.125, 0.5]]))
    assert judge.entails([pair]) == 0.125


def test_damaged_answers_are_ruled_alike_in_both_directions():
    junk = ["", "1/0", "e9", "\n", "{", "]", '"', "'", ":", ", ", "2. ", "B)", "$", "²", "\\", "\ud83d", "\0"]
    rng = random.Random(0)
    mirrored = {Relation.SAYS_MORE: Relation.SAYS_LESS, Relation.SAYS_LESS: Relation.SAYS_MORE}
    for question, first, second in written("development")[0] * 4:
        cut = rng.randint(0, len(first))
        pair = Pair(question, first[:cut] + rng.choice(junk) + rng.choice(["", first[cut:]]), second)
        assert set(ruled(pair)) == {mirrored.get(found, found) for found in ruled(pair.swapped())}, pair


@pytest.mark.parametrize("unit", ["9", "[", '{"a":', "1, ", "a: b\n", "- x\n", "It is. "])
def test_a_repetitive_answer_is_aligned_quickly(unit):
    text = unit * (10_000 // len(unit))
    start = time.process_time()
    ruled(Pair(text, text + "b", "c" + text))
    assert time.process_time() - start < 3
