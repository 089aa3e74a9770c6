"""Turn an instructor's notebook into the students' one, with nbgrader's own preprocessors."""

import re
from collections.abc import Sequence
from pathlib import Path

import nbformat

from tutorial_lib.classroom.assignment import read_solutions
from tutorial_lib.classroom.cells import REGIONS
from tutorial_lib.errors import CourseError
from tutorial_lib.files import write_text
from tutorial_lib.lessons.notebook import read_notebook

STEPS = (  # those of `nbgrader generate_assignment` that need no database, in its order
    "CheckCellMetadata",
    "LockCells",
    "ClearSolutions",
    "ClearOutput",
    "ClearHiddenTests",
    "ClearMarkScheme",
    "ComputeChecksums",
)
LEFT_BEHIND = re.compile(
    r"(?im)^\W*(BEGIN|END)[ _]+(SOLUTION|HIDDEN|MARK SCHEME).*|^\s*@checking\.hidden.*"
)


def release(sources: Sequence[Path], folder: Path, force: bool = False) -> list[Path]:
    """Write each one's student version into the folder, or none of them."""
    texts = {folder / source.name: student_version(source) for source in sources}
    for source, (target, text) in zip(sources, texts.items(), strict=True):
        if target.exists() and target.samefile(source):
            raise CourseError(f"{target} is the instructor's notebook. Choose another --out.")
        if target.exists() and not force and target.read_bytes() != text.encode("utf-8"):
            raise CourseError(f"{target} exists, and differs. Move it, or add --force.")
    for target, text in texts.items():
        write_text(target, text)
    return list(texts)


def student_version(path: Path) -> str:
    try:
        from nbgrader import preprocessors
        from nbgrader.nbgraderformat import SchemaTooNewError, SchemaTooOldError, ValidationError
    except ImportError:
        raise CourseError("Releasing needs nbgrader. Run: pip install nbgrader") from None

    read_solutions(path)
    notebook = read_notebook(path)
    _require_paired_markers(notebook, path)
    # Other metadata can hold a widget's state, or the record of a run.
    notebook.metadata = {k: v for k, v in notebook.metadata.items() if k == "kernelspec"}
    try:
        for step in STEPS:
            preprocessor = getattr(preprocessors, step)()
            preprocessor.log.disabled = True  # it would print whole cells; its error says enough
            notebook, _ = preprocessor.preprocess(notebook, {})
    except (RuntimeError, ValidationError, SchemaTooOldError, SchemaTooNewError) as error:
        raise CourseError(f"nbgrader refuses {path}: {str(error).splitlines()[0]}") from None
    for number, cell in enumerate(notebook.cells, start=1):
        if found := LEFT_BEHIND.search(cell.source):
            raise CourseError(
                f"{path}, cell {number}: students would see {found[0].strip()!r}. Check the "
                "spelling and the place of the BEGIN and END lines."
            )
        for name in [n for n in cell.get("attachments", ()) if n not in cell.source]:
            del cell.attachments[name]  # a picture from a model answer
    return nbformat.writes(notebook) + "\n"


def _require_paired_markers(notebook: nbformat.NotebookNode, path: Path) -> None:
    """nbgrader drops an END without a BEGIN, and releases whatever it was meant to hide."""
    for number, cell in enumerate(notebook.cells, start=1):
        for region in REGIONS:
            marks = "".join(re.findall(f"(BEGIN|END) {region}", cell.source))
            if marks.replace("BEGINEND", ""):
                raise CourseError(
                    f"{path}, cell {number}: BEGIN {region} and END {region} do not pair up."
                )
