"""Read and write notebook files, and tell whether their outputs belong to their code."""

import hashlib
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from tutorial_lib.errors import CourseError
from tutorial_lib.files import write_text
from tutorial_lib.lessons.session import RECORD_KEY

RUN_KEY = "course_run"  # in a notebook's metadata: the scale, time and code of its last saved run
COLAB_KEY = "colab_setup"  # in the metadata of the cell that installs the course on Colab


def read_notebook(path: Path) -> NotebookNode:
    try:
        return nbformat.reads(path.read_text(encoding="utf-8"), as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError) as error:
        raise CourseError(f"{path} is not a notebook: {str(error)[:100]}") from None


def write_notebook(notebook: NotebookNode, path: Path) -> None:
    write_text(path, nbformat.writes(notebook) + "\n")


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def code_digest(notebook: NotebookNode) -> str:
    """The cell that installs the course on Colab is left out, since no output depends on it."""
    cells = (cell for cell in code_cells(notebook) if not cell.metadata.get(COLAB_KEY))
    code = "\0".join(cell.source for cell in cells)
    return hashlib.sha256(code.encode("utf-8")).hexdigest()


def outputs_are_current(notebook: NotebookNode) -> bool:
    """Whether the code is still what `course run --save` ran. Prose may change freely."""
    return notebook.metadata.get(RUN_KEY, {}).get("code") == code_digest(notebook)


def recorded_metrics(notebook: NotebookNode, scale: str) -> dict[str, Any]:
    """What the lesson passed to `record` in a run at that scale."""
    outputs = [output for cell in code_cells(notebook) for output in cell.outputs]
    records = [output.get("metadata", {}).get(RECORD_KEY) for output in outputs]
    return {k: v for r in records if r and r["scale"] == scale for k, v in r["metrics"].items()}
