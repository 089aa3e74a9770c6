"""The cell for Colab, and publish.py. CI runs the cell for real, in `.ci/installs.py`."""

import os
import re
import shutil
import subprocess
import sys
from unittest.mock import Mock

import pytest

from tutorial_lib.tools.notebooks import colab_cell, read_notebook
from tutorial_lib.tools.records import code_cells
from tutorial_lib.tools.working_copy import checkout, notebooks_in

sys.path.append(str(checkout()))

from publish import COLAB, addresses, write_address

EVERY_NOTEBOOK = notebooks_in() + notebooks_in("assignments") + notebooks_in("instructor")


def test_every_notebook_begins_with_the_cell():
    assert {code_cells(read_notebook(path))[0].source for path in EVERY_NOTEBOOK} == {colab_cell()}


def cell_with(address):
    return re.sub('REPOSITORY = ".*"', f'REPOSITORY = "{address}"', colab_cell())


@pytest.fixture
def colab(monkeypatch):
    monkeypatch.setitem(sys.modules, "google", Mock())
    monkeypatch.setitem(sys.modules, "google.colab", colab := Mock())
    monkeypatch.setattr(subprocess, "run", Mock(return_value=Mock(returncode=0)))
    monkeypatch.setattr(os, "environ", {})
    return colab


def test_without_an_address_the_cell_says_what_to_do(colab):
    with pytest.raises(AssertionError, match="Paste the address.*REPOSITORY.*run this cell again"):
        exec(cell_with(""), {})
    assert not subprocess.run.called


@pytest.mark.parametrize("keep", [False, True])
def test_downloads_go_to_the_drive_only_on_request(keep, colab):
    exec(cell_with("here").replace("= False", f"= {keep}"), {})
    assert colab.drive.mount.called == keep and "git+here" in subprocess.run.call_args[0][0]
    on_drive = {name for name, place in os.environ.items() if "/drive/MyDrive/" in place}
    assert on_drive == ({"COURSE_CACHE", "HF_HUB_CACHE"} if keep else set())


@pytest.mark.parametrize(
    "typed",
    [
        "https://github.com/a/b.c",
        " https://www.github.com/a/b.c/ ",
        "git+https://github.com/a/b.c.git",
        "git@github.com:a/b.c.git",
        "github.com/a/b.c",
    ],
)
def test_an_address_as_people_copy_it(typed):
    assert addresses(typed) == (
        "https://github.com/a/b.c",
        f"{COLAB}/github/a/b.c/blob/main/notebooks",
    )


def test_a_branch_and_another_host():
    pip, notebooks = addresses("https://github.com/a/b/tree/2027")
    assert pip == "https://github.com/a/b@2027" and "/blob/2027/" in notebooks
    assert addresses("https://git.example/a/b.git") == ("https://git.example/a/b.git", "")


@pytest.mark.parametrize(
    ("typed", "cause"),
    [("https://me:token@github.com/a/b", "password"), ("my course", "not an"), ("", "not an")],
)
def test_a_secret_or_nonsense_is_not_published(typed, cause):
    with pytest.raises(SystemExit, match=cause):
        addresses(typed)


def test_publishing_twice_leaves_the_last_address_everywhere_and_every_badge_opens(tmp_path):
    for name in "tutorial_lib", "notebooks", "docs":
        shutil.copytree(checkout() / name, tmp_path / name)
    for name in "README.md", "pyproject.toml":
        shutil.copy(checkout() / name, tmp_path)
    for name in "first", "last":
        write_address(tmp_path, f"github.com/{name}/course")
        subprocess.run(
            [sys.executable, "-m", "tutorial_lib", "sync"],
            cwd=tmp_path,
            check=True,
            capture_output=True,
        )
    pages = "".join((tmp_path / p).read_text("utf-8") for p in ("README.md", "docs/teaching.md"))
    opened = re.findall(r"/github/last/course/blob/main/(\S+?)\)", pages)
    assert "/first/" not in pages and len(opened) == len(notebooks_in()) + 6
    for name in opened:
        cells = [cell.source for cell in code_cells(read_notebook(tmp_path / name))]
        assert 'REPOSITORY = "https://github.com/last/course"' in cells[0]
        assert ("MyParts(" in cells[1]) != ("assignments" in name)
