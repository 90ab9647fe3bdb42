"""The groups of flags: their help, their defaults, and the flat functions of 0.1."""

import inspect
import re
from dataclasses import fields

import pytest
import typer

import uqlit
from providers import Provider
from uqlit.cli import app
from uqlit.commands import flags, legacy, trust_commands
from uqlit.commands.plan import FileLayout, plan
from uqlit.commands.trust import Prompts
from uqlit.data.datasets import sample_path
from uqlit.models.loading import DEFAULT_MODEL, ModelFactory

COMMANDS = typer.main.get_command(app).commands


def sections(printed):
    """The flags under each heading of a command's help, in order."""
    found = re.findall(r"(?m)^(\w[\w ]+):\n((?: .*\n)+)", printed)
    return {title: re.findall(r"(?m)^  (--[\w-]+)", body) for title, body in found if title != "Arguments"}


@pytest.mark.parametrize("name", COMMANDS)
def test_help_shows_every_flag_once_and_the_few_common_ones_first(name, run):
    groups = sections(run(name, "--help")[1])
    taken = [flag.opts[0] for flag in COMMANDS[name].params if flag.param_type_name == "option"]
    assert sorted(flag for group in groups.values() for flag in group) == sorted([*taken, "--help"])
    assert list(groups)[0] == "Common options" and list(groups)[-1] == "Other options"
    assert len(groups["Common options"]) <= 6 and max(map(len, groups.values())) <= 8


def test_help_groups_flags_by_topic(run):
    printed = run("distill", "--help")[1]
    distill = sections(printed)
    trust = sections(run("trust", "--help")[1])
    assert distill["Common options"] == ["--out", "--task", "--test", "--model", "--backbone", "--max-rows"]
    assert distill["The cache"] == ["--cache", "--no-cache"]
    assert "--base-url" in distill["Hosted models"] and distill["Hosted models"] == trust["Hosted models"]
    assert trust["Input files"] == ["--prompt-column", "--response-column", "--encoding"]
    assert DEFAULT_MODEL in printed


@pytest.mark.parametrize(
    ("group", "receiver"),
    [
        (flags.LocalFlags, ModelFactory),
        (flags.HostedFlags, ModelFactory),
        (flags.StudentFlags, uqlit.distill),
        (flags.SamplingFlags, uqlit.Trust),
        (flags.CheckFlags, uqlit.Check),
        (flags.TrustStudentFlags, uqlit.distill_trust),
        (flags.PromptFileFlags, Prompts),
    ],
)
def test_a_flag_has_the_name_and_default_of_the_argument_that_receives_it(group, receiver):
    arguments = inspect.signature(receiver).parameters
    for flag in fields(group):
        default = arguments[flag.name].default
        assert flag.default == default or None in (flag.default, default), flag.name


def test_the_encoder_in_the_help_is_that_of_the_library():
    assert inspect.signature(uqlit.EmbeddingEnsemble).parameters["encoder"].default == flags.DEFAULT_ENCODER


def test_distill_trust_has_the_backbone_of_the_library():
    command = inspect.signature(trust_commands.distill_trust).parameters["backbone"]
    assert command.default == inspect.signature(uqlit.distill_trust).parameters["backbone"].default


def test_the_flat_commands_take_their_flags_by_place_and_by_name(run, capsys):
    with Provider() as server:
        hosted = {"base_url": server.url, "no_cache": True, "positions": "0"}
        legacy.trust(None, "Who?", "Darwin.", "openai:toy", None, "exact", 3, **hosted)
        flat = capsys.readouterr().out
        options = "--prompt Who? --response Darwin. --model openai:toy --judge exact --samples 3"
        status, out, _ = run("trust", *options.split(), "--base-url", server.url, "--positions", 0)
    assert (status, out) == (0, flat)
    with pytest.raises(TypeError, match="sample"):
        legacy.trust(prompt="Who?", sample=3)


def test_the_jobs_of_0_1_take_their_dictionaries(model_folder, encoder, tmp_path):
    out = tmp_path / "student"
    job = plan(sample_path("train"), None, None, FileLayout(), 10, legacy.Guarantee(), 0)
    models = legacy.models_of({"no_cache": True, "out": out}, str(model_folder))
    names = {"teacher": "prompts", "model": str(model_folder), "backbone": str(encoder)}
    teaching = {"shots": 0, "recipe": "default", "seed": 0}
    learning = {"head": "softmax", "recipe": "default", "epochs": 1, "batch_size": 4, "seed": 0}
    assert "learned from 10 texts" in legacy.run_distill(job, out, models, names, teaching, learning)
    assert uqlit.load(out).head_settings.head == "softmax"
    teacher = uqlit.PromptEnsemble(model_folder, job.task.single_prompt(0))
    assert "agrees with" in legacy.account_for(job, tmp_path, teacher, uqlit.load(out), "cpu")
    assert (tmp_path / "report.html").is_file()
    assert len(legacy.predictor(out, {"device": "cpu"})(["Superb.", "It broke."])) == 2

    rows = Prompts(None, "Who?")
    options = {"samples": 2, "max_new_tokens": 2, "system": None, "seed": 5}
    ((_, scores),) = legacy.by_rollouts(rows, models, str(model_folder), "exact", "0", options)
    assert (scores.settings["samples"], scores.settings["seed"]) == (2, 5)
    with pytest.raises(uqlit.InputError, match="--max-new-tokens does not apply"):
        legacy.by_student(rows, out, models, {"samples": None, "max_new_tokens": 2})
