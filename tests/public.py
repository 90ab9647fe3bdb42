"""The public names, arguments and flags, one a line. Add its new lines to tests/public.txt to pin them."""

import inspect
import json
import re
from operator import attrgetter
from pathlib import Path

import typer

import uqlit
from uqlit.cli import app


def signatures():
    cells = json.loads((Path(__file__).parent.parent / "nbs/reference/api.ipynb").read_text())["cells"]
    page = "".join("".join(cell["source"]) for cell in cells)
    for name in sorted(
        {*re.findall(r"describe\(uqlit\.([\w.]+)\)", page), *re.findall(r"\[`uqlit\.([\w.]+)\(", page)}
    ):
        yield f"uqlit.{name}"
        for n, argument in enumerate(inspect.signature(attrgetter(name)(uqlit)).parameters.values()):
            place = "keyword" if argument.kind is argument.KEYWORD_ONLY else n
            yield f"uqlit.{name} {place} {argument.replace(annotation=argument.empty)}"
    yield from (f"uqlit.__all__ {name}" for name in uqlit.__all__)


def flags():
    for name, command in typer.main.get_command(app).commands.items():
        for flag in command.params:
            yield f"uqlit {name} {' '.join(flag.opts)} {'required' if flag.required else flag.default}"


def surface():
    return [*signatures(), *flags()]


if __name__ == "__main__":
    print("\n".join(surface()))
