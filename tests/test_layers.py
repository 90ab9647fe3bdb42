"""The package's layers, as DESIGN.md draws them: a part imports only from the layers below it."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import uqlit

PACKAGE = Path(uqlit.__file__).parent
LAYERS = [
    {"core"},
    {"data", "entropy"},
    {"metrics", "dirichlet", "ood"},
    {"bayespe", "plots"},
    {"models"},
    {"trust"},
    {"baselines"},
    {"checking"},
    {"students"},
    {"teachers"},
    {"evaluation"},
    {"bench", "papers"},
    {"commands"},
    {"cli", "estimator"},
]
HEIGHT = {part: height for height, parts in enumerate(LAYERS) for part in parts}
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): path.read_text()
    for path in sorted(PACKAGE.rglob("*.py"))
    if not path.name.startswith("_")
}


def names_used(module, source):
    """The dotted names that `source` imports or reads, inside functions too."""
    package = f"uqlit.{module}".rpartition(".")[0]
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{origin}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            yield ast.unparse(node)


def upward_imports(module, source):
    part = module.split(".")[0]
    tops = {name.split(".")[1] for name in names_used(module, source) if name.startswith("uqlit.")}
    parts = {uqlit._HOMES.get(top, top).split(".")[0] for top in tops if not top.startswith("__")}
    return {other for other in parts - {part} if HEIGHT[other] >= HEIGHT[part]}


@pytest.mark.parametrize("part", sorted(HEIGHT))
def test_a_part_imports_only_from_lower_layers(part):
    modules = [module for module in MODULES if module.split(".")[0] == part]
    assert modules
    for module in modules:
        assert not upward_imports(module, MODULES[module]), module


@pytest.mark.parametrize(
    "source",
    [
        "from ..teachers.prompts import PromptEnsemble",
        "def f():\n    import uqlit.teachers.array",
        "from uqlit import teachers",
        "uqlit.PromptEnsemble",
    ],
)
def test_an_upward_import_is_noticed(source):
    assert upward_imports("students.body", source) == {"teachers"}


def test_every_module_has_a_layer_and_few_are_at_the_top():
    assert {module.split(".")[0] for module in MODULES} == set(HEIGHT)
    assert len(list(PACKAGE.glob("*.py"))) <= 12
