"""The first cell of each lesson, which installs the course on Google Colab."""

import json
import tomllib

from nbformat import NotebookNode

from tutorial_lib.lessons.library import checkout
from tutorial_lib.lessons.notebook import COLAB_KEY, code_cells

CELL = """\
# On Google Colab, this cell installs the course. Anywhere else it does nothing.
import sys

REPOSITORY = {address}  # the address from which git would clone the course
if "google.colab" in sys.modules:
    import subprocess
    from importlib.metadata import version

    assert REPOSITORY, "Put the address of the course's git repository between the quotes above."
    keep = [f"{{name}}=={{version(name)}}" for name in ("torch", "numpy")]  # Colab's own builds
    pip = [sys.executable, "-m", "pip", "install", "--quiet", f"git+{{REPOSITORY}}", *keep]
    done = subprocess.run(pip, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    sys.modules["google.colab"].output.enable_custom_widget_manager()"""


def repository() -> str | None:
    """The setting in pyproject.toml, or None where the course was installed without that file."""
    if (root := checkout()) is None:
        return None
    project = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))
    return project["tool"]["course"]["repository"]


def cell_for(address: str) -> str:
    return CELL.format(address=json.dumps(address))


def sync(notebook: NotebookNode) -> bool:
    """Give the notebook's cell the current address, and say whether that changed it."""
    cells = [cell for cell in code_cells(notebook) if cell.metadata.get(COLAB_KEY)]
    if (address := repository()) is None or not cells or cells[0].source == cell_for(address):
        return False
    cells[0].source = cell_for(address)
    return True
