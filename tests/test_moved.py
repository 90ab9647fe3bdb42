"""Programs and pickles that name the modules of 0.1 keep working.

tests/moved/ was written by 0.1, and is never regenerated: its modules, each with the names that it exported,
and a pickle of objects that hold no weights.
"""

import pickle
import subprocess
import sys
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import uqlit
from examples import OneNumber

TESTS = Path(__file__).parent
LINES = (TESTS / "moved" / "modules-0.1.txt").read_text().splitlines()
EXPORTED = {module: names for module, *names in map(str.split, LINES)}


@pytest.mark.parametrize("path", EXPORTED)
def test_a_module_gives_its_names_and_warns_of_each_that_moved(path):
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        module = import_module(path)
        starred = {}
        exec(f"from {path} import *", starred)
    assert {name for name in EXPORTED[path] if not name.startswith("_")} <= set(starred)
    for name in set(EXPORTED[path]) - set(vars(module)):
        with pytest.warns(DeprecationWarning, match=f"{path}.{name} is now uqlit"):
            getattr(module, name)


def test_a_moved_name_is_the_same_object():
    with pytest.warns(DeprecationWarning):
        from uqlit.hosted.standin import StandIn
        from uqlit.trust import Trust
    from uqlit.models.hosted.mock_server import MockServer

    assert StandIn is MockServer
    assert Trust is uqlit.Trust


def test_a_renamed_argument_is_taken_by_its_old_name():
    with pytest.warns(DeprecationWarning):
        from uqlit.training import train

    objective = OneNumber()
    groups = [{"params": [objective.x], "lr": 0.1}]
    history = train(lesson=objective, groups=groups, epochs=3, batch_size=2)
    assert history == OneNumber().learn(None)


def test_unknown_modules_and_names_still_fail():
    with pytest.raises(ModuleNotFoundError):
        import_module("uqlit.studnet")
    with pytest.raises(AttributeError, match="no attribute 'Trsut'"):
        _ = import_module("uqlit.trust").Trsut


def test_the_warning_points_at_the_users_line(tmp_path):
    script = tmp_path / "program.py"
    script.write_text("import uqlit\nfrom uqlit.task import Task\nprint(Task is uqlit.Task)")
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert result.stdout == "True\n"
    assert f"{script}:2: DeprecationWarning: uqlit.task.Task is now uqlit.data.task.Task" in result.stderr


def test_a_pickle_opens_and_its_objects_work():
    with pytest.warns(DeprecationWarning):
        objects = pickle.loads((TESTS / "moved" / "objects-0.1.pickle").read_bytes())
    stored = TESTS / "stored" / "0.1"
    assert objects["task"] == uqlit.Task.load(stored / "task.toml")
    assert objects["scores"].to_frame().equals(uqlit.TrustScores.load(stored / "scores.jsonl").to_frame())

    prediction = objects["teacher"].predict(["good", "bad"])
    np.testing.assert_allclose(prediction.probs, [[0.3, 0.7], [0.8, 0.2]])
    assert objects["prediction"].to_frame().equals(prediction.to_frame())

    assert isinstance(objects["threshold"], uqlit.Threshold)
    assert isinstance(objects["set_rule"], uqlit.SetRule)
    assert isinstance(objects["error"], uqlit.InputError)
