"""Rules about the notebooks and the package as a whole."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import uqlit

ROOT = Path(__file__).parent.parent
NOTEBOOKS = {
    path.relative_to(ROOT / "nbs").as_posix(): json.loads(path.read_text())["cells"]
    for path in sorted(ROOT.glob("nbs/**/*.ipynb"))
    if ".ipynb_checkpoints" not in path.parts
}


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_stored_outputs_are_clean(name):
    for output in (output for cell in NOTEBOOKS[name] for output in cell.get("outputs", [])):
        assert output["output_type"] != "error" and output.get("name") != "stderr"
        text = "".join(output.get("text", output.get("data", {}).get("text/plain", "")))
        assert not re.search(r"/(tmp|home|root|Users)/|it/s", text)


def test_import_and_help_load_no_torch():
    script = (
        "import sys, uqlit, uqlit.cli; uqlit.cli.main(['distill', '--help']); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("False\n")


def test_every_public_name_loads_and_is_on_the_api_page():
    page = "".join("".join(cell["source"]) for cell in NOTEBOOKS["reference/api.ipynb"])
    assert sorted(uqlit._HOMES) == sorted(uqlit.__all__)
    for name in uqlit.__all__:
        assert getattr(uqlit, name).__name__ == name
        assert f"uqlit.{name}" in page
