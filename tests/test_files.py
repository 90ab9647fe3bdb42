"""Saving without loss."""

from pathlib import Path

import pytest

from uqlit.core.storage import write_json
from uqlit.students.folder import MANIFEST, new_folder, read_manifest


def save(folder, run):
    with new_folder(folder) as draft:
        write_json(draft / MANIFEST, {"run": run})


def test_an_interrupted_swap_puts_the_old_folder_back(tmp_path, monkeypatch):
    save(tmp_path / "out", 1)
    rename = Path.rename

    def interrupt(source, target):
        if source.parent != tmp_path:  # the draft
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupt)
    with pytest.raises(KeyboardInterrupt):
        save(tmp_path / "out", 2)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert read_manifest(tmp_path / "out") == {"run": 1}


def test_a_kill_between_the_renames_loses_nothing(tmp_path):
    save(tmp_path / "out", 1)
    (tmp_path / "out").rename(tmp_path / ".out.previous")
    assert read_manifest(tmp_path / "out") == {"run": 1}
