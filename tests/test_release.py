"""What a release promises: its names, its documented commands, and a package that works on its own."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import typer

from public import surface
from uqlit.cli import app
from uqlit.commands.parsing import with_ray_address

ROOT = Path(__file__).parent.parent


def test_the_public_surface_is_pinned():
    pinned, found = set((ROOT / "tests" / "public.txt").read_text().splitlines()), set(surface())
    # An argument that was required may gain a default.
    without_defaults = {line.partition("=")[0] for line in found}
    assert not pinned - found - without_defaults, "These were promised, and must keep working."
    assert not found - pinned, "These are new. If they are meant to be public for good, see tests/public.py."


def test_every_command_in_the_docs_parses():
    cells = [cell for path in ROOT.glob("nbs/**/*.ipynb") for cell in json.loads(path.read_text())["cells"]]
    prose = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    lines = [
        line
        for block in re.findall(r"```sh\n(.*?)```", prose, re.S)
        for line in re.findall(r"(?m)(?:^|--no_python )uqlit (.*)", block.replace("\\\n", ""))
    ]
    assert len(lines) > 15
    for line in lines:
        name, *arguments = with_ray_address(shlex.split(line, comments=True))
        typer.main.get_command(app).commands[name].make_context(name, arguments)


def test_the_installed_package_runs_the_demo_outside_the_checkout(model_folder, tmp_path):
    shutil.copytree(
        ROOT / "uqlit", tmp_path / "source" / "uqlit", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "setup.py", "settings.ini", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path / "source")
    site, offline = tmp_path / "site", ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", site, tmp_path / "source"],
        check=True,
    )
    installed, source = (
        {p.relative_to(at) for p in at.rglob("*.*")} for at in (site / "uqlit", tmp_path / "source" / "uqlit")
    )
    assert installed == source
    command = [sys.executable, site / "bin" / "uqlit", "demo", "--model", model_folder, "--judge", "exact"]
    printed = subprocess.check_output(
        command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(site)}, text=True
    )
    for word in ["teacher", "student", "accuracy", "texts a second", "epistemic", "confidence", "support"]:
        assert word in printed
    classifier, answers = (tmp_path / line.split()[0] for line in printed.splitlines()[-2:])
    assert "accuracy" in classifier.read_text("utf-8")
    assert "A loan lasts 14 days." in answers.read_text("utf-8")
