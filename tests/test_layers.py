"""Imports point one way, so that the models and the loop run on a server without Jupyter."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "tutorial_lib"
LAYERS = ["core", "text", "models", "training", "families", "pretrained", "data", "recipes", "viz"]
LAYERS += ["lessons", "tools", "classroom", "cli"]


def imported_by(layer):
    for file in (PACKAGE / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)


def test_every_package_has_its_place():
    assert {file.parent.name for file in PACKAGE.glob("*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_nothing_from_above(layer):
    used = {name.split(".")[1] for name in imported_by(layer) if name.startswith("tutorial_lib.")}
    assert not used & set(LAYERS[LAYERS.index(layer) + 1 :])


@pytest.mark.parametrize("layer", ["core", "text", "models"])
def test_what_the_course_teaches_is_built_on_torch_alone(layer):
    packages = {name.split(".")[0] for name in imported_by(layer)} - sys.stdlib_module_names
    assert packages <= {"torch", "jaxtyping", "tutorial_lib"}


def test_importing_the_library_loads_nothing_heavy():
    script = "import sys, tutorial_lib.recipes; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], encoding="utf-8").split()
    assert not {"IPython", "ipywidgets", "matplotlib", "nltk", "transformers"} & set(loaded)


def lines_in(*packages):
    files = [file for package in packages for file in (PACKAGE / package).rglob("*.py")]
    return [len(file.read_text(encoding="utf-8").splitlines()) for file in files]


def test_the_library_keeps_to_its_budget():
    assert len(lines_in("")) <= 150
    assert sum(lines_in("core", "text", "models", "training")) <= 5000
    assert sum(lines_in("")) <= 23_915  # it may only fall. The aim is 19,000
