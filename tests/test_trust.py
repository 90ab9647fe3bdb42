import json
import subprocess
import sys
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import pytest
from peft import LoraConfig, get_peft_model

import uqlit
from tiny import tiny_model, tiny_tokenizer
from uqlit import baselines
from uqlit.models.answers import cut_generated
from uqlit.trust.heatmap import to_terminal
from uqlit.trust.local_judges import ENCODER_JUDGES


def overlap(first, second):
    return SequenceMatcher(None, first, second).ratio()


class Overlap:
    def __init__(self):
        self.asked = []

    def similarity(self, pairs):
        self.asked += pairs
        return [overlap(first, second) for _, first, second in pairs]

    def entails(self, pairs):
        return np.array(self.similarity(pairs))


def trust(model=None, judge=overlap, **options):
    return uqlit.Trust(model or tiny_model(), judge, **{"max_new_tokens": 8, "samples": 4, **options})


@pytest.mark.parametrize("kind", ["llama", "gpt2", "t5"])
def test_equation_1_and_the_mean_over_tokens(kind):
    (answer,) = trust(tiny_model(kind), estimator="disjoint").score("Why?", "It is good")
    for token in answer.tokens:
        a, b, c, d = ((answer.response[: token.start] + text).strip() for text in token.rollouts)
        assert token.trust == pytest.approx((overlap(*sorted([a, b])) + overlap(*sorted([c, d]))) / 2)
    assert answer.trust == pytest.approx(np.mean([token.trust for token in answer.tokens]))


def test_scores_depend_on_the_seed_and_not_on_other_rows_or_positions():
    prompts = ["Why?", "When was it?", "Why?"]
    together = trust().score(prompts)
    (alone,) = trust().score(prompts[1], positions="2:4")
    assert alone.tokens[2:4] == together[1].tokens[2:4]
    assert np.isfinite([t.trust for t in alone.tokens]).nonzero()[0].tolist() == [2, 3]
    assert together[0].tokens[0].rollouts != together[2].tokens[0].rollouts
    assert trust(seed=1).score(prompts[0])[0].tokens[0].rollouts != together[0].tokens[0].rollouts


def test_a_system_prompt_is_a_first_message():
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]
    assert (
        trust().score(chat)[0].tokens
        == trust(system="Be brief.").score("Why?")[0].tokens
        != trust().score("Why?")[0].tokens
    )


def test_no_pair_is_judged_twice():
    judge = Overlap()
    scorer = trust(judge=judge, temperature=0.3, samples=8, estimator="all-pairs")
    scorer.score("Why?")
    scorer.score("Why?")
    assert len({frozenset(pair[1:]) for pair in judge.asked}) == len(judge.asked) > 0


def test_every_odd_row_keeps_its_place():
    rows = [
        ("Why?", ""),
        ("", "Yes"),
        ("word " * 2000, None),
        ("Why?", "word " * 2000),
        ("Why?", "a"),
        ("Why?", "It is so"),
    ]
    with pytest.warns(UserWarning):
        scores = trust().score(*zip(*rows), positions=1)
    assert [a.status for a in scores] == ["empty_answer", "empty", "too_long", "too_long", "too_short", "ok"]
    assert np.isfinite(scores.trust).tolist() == [False] * 5 + [True]


def test_an_answer_that_ends_at_once():
    model = tiny_model("phi")
    model.net.lm_head.bias.data[model.tokenizer.eos_token_id] = 100
    with pytest.warns(UserWarning, match="empty answer"):
        written, supplied = trust(model).score(["Why?"] * 2, [None, "No"])
    assert (written.status, written.response, written.tokens) == ("empty_answer", "", [])
    assert supplied.trust == 1 and supplied.tokens[0].rollouts == [""] * 4


@pytest.mark.parametrize("text", ["🙂🦎 ok", " é́ 你好\n\n", "a<|end|>b", "x  y\t"])
def test_tokens_are_whole_characters_that_slice_the_response(text):
    (answer,) = trust().score("Why?", text)
    assert answer.response == "".join(token.text for token in answer.tokens) == text
    assert all(
        token.text and text[token.start : token.end] == token.text and token.trust >= 0
        for token in answer.tokens
    )
    assert cut_generated(tiny_tokenizer(), answer.model_answer.ids) == (text, answer.model_answer.cuts)


def test_a_failing_judge_gives_no_score_and_a_wrong_scale_an_error():
    with pytest.warns(UserWarning):
        (answer,) = trust(judge=lambda a, b: None).score("Why?", positions=0)
    assert answer.status == "failed" and np.isnan(answer.trust)
    with pytest.raises(uqlit.InputError, match="from 0 to 1"):
        trust(judge=lambda a, b: 4).score("Why?")


def test_a_model_is_a_judge():
    assert 0 < trust(judge=tiny_model()).score("Why?", positions=0).trust[0] < 1


def test_text_stays_text():
    scores = trust().score("<script>\x1b[2J", "<script>\x1b[2J")
    assert "<script" not in scores._repr_html_()
    assert "\x1b[2J" not in to_terminal(scores[0]) and "\x1b" not in repr(scores)


def test_baselines_draw_no_samples_and_take_adapters(model_folder, tmp_path, monkeypatch):
    model = uqlit.load_model(model_folder)
    config = LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    get_peft_model(uqlit.load_model(model_folder).net, config).save_pretrained(tmp_path)
    scorer = trust(model, Overlap())
    with pytest.warns(UserWarning):
        scores = scorer.score(["Why?", "", "When?"])
    monkeypatch.setattr(model, "continuations", None)
    table = baselines.compare(scorer, scores, ensemble=[model, tmp_path])
    assert list(table) == list(baselines.DIRECTIONS)
    assert table.notna().sum(axis=1).tolist() == [9, 0, 9]
    assert table.ensemble_kl.min() > 0 and (table.topk_entropy >= table.entropy)[[0, 2]].all()
    assert baselines.compare(scorer, scores, ensemble=[model, model]).ensemble_kl[0] == 0
    other = tiny_model()
    other.tokenizer.add_tokens(["brandnew"])
    with pytest.raises(uqlit.InputError, match="another tokenizer"):
        baselines.compare(scorer, scores, ensemble=[model, other])


def test_every_declared_baseline_has_one_name_a_direction_and_values():
    model = tiny_model()
    scorer = trust(model, Overlap())
    table = baselines.compare(scorer, scorer.score("Why?"), ensemble=[model, tiny_model(seed=1)])
    names = ["trust", *(score.name for score in baselines.BASELINES)]
    assert list(table) == list(baselines.DIRECTIONS) == names
    assert set(baselines.DIRECTIONS.values()) == {1, -1}
    assert table.notna().all(axis=None)


def test_one_declaration_adds_a_baseline_to_the_tables(monkeypatch):
    def lengths(scorer, rows):
        return [len(row.answer.text) for row in rows]

    def distinct(scorer, rows):
        return [len(set(row.rollouts)) for row in rows]

    added = [
        baselines.AnswerScore("length", -1, "answer", lengths),
        baselines.AnswerScore("distinct", -1, "rollouts", distinct),
        baselines.TokenScore("doubt", -1, "top tokens", lambda tokens: 1 - tokens.msp),
    ]
    monkeypatch.setattr(baselines, "BASELINES", baselines.BASELINES + added)
    scorer = trust(judge=Overlap())
    scores = scorer.score(["Why?", "When?"], ["It is", "Very soon"])

    table = baselines.compare(scorer, scores)
    assert table.length.tolist() == [5, 9]
    assert table.distinct.tolist() == [len(set(answer.tokens[0].rollouts)) for answer in scores]
    assert table.doubt.tolist() == pytest.approx((1 - table.msp).tolist())
    by_token = baselines.compare_tokens(scorer, scores)
    assert by_token.doubt.tolist() == (1 - by_token.msp).tolist()

    without_rollouts = baselines.compare(scorer, scorer.score("Why?", "It is good", positions=1))
    assert without_rollouts.length[0] == 10 and np.isnan(without_rollouts.distinct[0])


def test_one_declaration_names_a_judge(monkeypatch):
    monkeypatch.setitem(ENCODER_JUDGES, "overlap", lambda device, cache, dtype: Overlap())
    by_name = trust(judge="overlap").score("Why?")
    assert by_name.settings["judge"] == "Overlap"
    assert by_name.answers == trust(judge=overlap).score("Why?").answers


@pytest.mark.parametrize("head", ["token", "paper"])
def test_a_student_in_a_fresh_process_and_past_its_reach(head, encoder, sample, tmp_path):
    scores = trust().score(list(sample.text[:5]), ["a " * 140] * 5, positions="0:2,127:130")
    student = uqlit.distill_trust(scores, encoder, head=head, epochs=2)
    with pytest.warns(UserWarning):
        long, empty, short = student.score(["Why?"] * 3, ["a " * 200, " ", "It is"])
    assert [a.status for a in (long, empty, short)] == ["truncated", "empty_answer", "ok"]
    assert np.isfinite([t.trust for t in long.tokens]).nonzero()[0].tolist() == [0, 1, 127]
    student.save(tmp_path)
    script = f"import uqlit; print(uqlit.load({str(tmp_path)!r}).score('Why?', 'It is').trust[0])"
    assert float(subprocess.check_output([sys.executable, "-c", script])) == pytest.approx(
        short.trust, abs=1e-6
    )


def test_the_commands_from_prompts_to_a_student(run, model_folder, encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        {"id": 1, "prompt": "Why?", "status": "draft"},
        {"id": 2, "prompt": [{"role": "user", "content": "When?"}], "response": "Soon 🙂"},
        {"id": 3, "prompt": "Who?", "response": ""},
    ]
    Path("in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    common = ["--model", model_folder, "--judge", "exact", "--max-new-tokens", 6]
    assert run("trust", "in.jsonl", *common, "--out", "s.jsonl", "--html", "s.html")[:2] == (0, "")
    assert run("trust", "in.jsonl", *common)[1] == Path("s.jsonl").read_text()
    written = [json.loads(line) for line in Path("s.jsonl").read_text().split("\n")[:-1]]
    assert [(r["id"], r["status"], r["trust"] is None) for r in written] == [
        (1, "ok", False),
        (2, "ok", False),
        (3, "empty_answer", True),
    ]
    assert written[0]["input_status"] == "draft" and "When?" in Path("s.html").read_text()

    status, out, _ = run("distill-trust", "s.jsonl", "--out", "fast", "--backbone", encoder, "--epochs", 1)
    assert status == 0 and "position only" in out
    status, out, _ = run("trust", "--student", "fast", "--prompt", "Why?", "--response", "No")
    assert status == 0 and 0 <= json.loads(out)["trust"] <= 1

    Path("bad.jsonl").write_text('{"prompt": [{"role": "robot", "content": "Hi"}]}')
    Path("newer.jsonl").write_text(Path("s.jsonl").read_text().replace('"format": 1', '"format": 2'))
    Path("texts.csv").write_text("text\nHi")
    for command, message in {
        "trust": "either a FILE",
        "trust bad.jsonl": "row 1",
        "trust in.jsonl --positions x": "Cannot read the positions",
        "trust in.jsonl --temperature 0": "above 0",
        "trust in.jsonl --out s.csv": "choose from .jsonl",
        "trust --prompt Why? --student fast": "already written",
        "trust in.jsonl --student fast --samples 4": "--samples does not apply",
        "predict fast texts.csv": "holds a TRUST student",
        "distill-trust in.jsonl --out new": "holds no TRUST scores",
        "distill-trust newer.jsonl --out new": "Upgrade uqlit",
    }.items():
        status, out, err = run(*command.split())
        assert (status, out, err.count("\n")) == (2, "", 1) and message in err, command
