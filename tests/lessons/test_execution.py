"""The tools that keep notebooks honest can themselves fail."""

import inspect
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from tutorial_lib import CourseError
from tutorial_lib.core.decoding import beam_search
from tutorial_lib.tools.notebooks import (
    LessonFailed,
    execute,
    library_source,
    read_notebook,
    sync,
    write_notebook,
)
from tutorial_lib.tools.records import code_digest, outputs_are_current, recorded_metrics
from tutorial_lib.tools.working_copy import PACKAGE, lesson_files


def notebook_of(*sources):
    return new_notebook(cells=[new_code_cell(source) for source in sources])


def test_drift_is_found_and_mended():
    notebook = notebook_of(inspect.getsource(beam_search).rstrip())
    notebook.cells[0].metadata["mirror"] = ["core.decoding.beam_search"]
    assert sync(notebook) == []
    notebook.cells[0].source = notebook.cells[0].source.replace("= 0.6", "= 0.7")
    assert sync(notebook) == ["core.decoding.beam_search"]
    assert notebook.cells[0].source == inspect.getsource(beam_search).rstrip()


def test_a_mirror_of_nothing_is_an_error():
    with pytest.raises(CourseError, match="core.masks.gone"):
        library_source("core.masks.gone")


def test_outputs_go_stale_with_the_code_but_not_with_the_prose():
    notebook = notebook_of("from tutorial_lib.lessons import record\nrecord(loss=0.5)")
    assert not outputs_are_current(notebook)
    execute(notebook, "toy", "quick")
    assert recorded_metrics(notebook, "quick") == {"loss": 0.5}
    assert recorded_metrics(notebook, "laptop") == {}
    notebook.cells.append(new_markdown_cell("More words."))
    assert outputs_are_current(notebook)
    notebook.cells[0].source += "1"
    assert not outputs_are_current(notebook)


def digest_with(tmp_path, file, old, new):
    """Lesson 06's digest, in a copy of the library in which one file has been edited."""
    copy = shutil.copytree(PACKAGE, tmp_path / "tutorial_lib")
    text = (copy / file).read_text(encoding="utf-8")
    assert text.count(old) == 1
    (copy / file).write_text(text.replace(old, new), encoding="utf-8")
    script = (
        "import sys, pathlib; from tutorial_lib.tools import notebooks, records; "
        "print(records.code_digest(notebooks.read_notebook(pathlib.Path(sys.argv[1]))))"
    )
    command = [sys.executable, "-c", script, lesson_files(["06"])[0]]
    return subprocess.check_output(command, cwd=tmp_path, encoding="utf-8").strip()


@pytest.mark.parametrize(
    ("file", "old", "new", "is_stale"),
    [
        ("recipes/pretraining.py", "1000, 6e-3, 100,", "200, 6e-3, 100,", True),
        ("training/loop.py", "clip: float = 1.0", "clip: float = 9.0", True),  # never shown
        ("recipes/pretraining.py", "QUICK = Size(40,", "QUICK = Size(41,", False),
        ("models/transe.py", ".abs().sum(dim=-1)", ".square().sum(dim=-1)", False),
    ],
)
def test_outputs_go_stale_with_the_library_code_that_they_used(file, old, new, is_stale, tmp_path):
    before = code_digest(read_notebook(lesson_files(["06"])[0]))
    assert (digest_with(tmp_path, file, old, new) != before) == is_stale


def test_docstrings_comments_and_annotations_leave_outputs_current():
    plain = code_digest(notebook_of("def f(x):\n    return x + 1"))
    worded = 'def f(x: int) -> int:\n    """One more, always."""\n    return x + 1  # why not'
    assert code_digest(notebook_of(worded)) == plain
    assert code_digest(notebook_of("def f(x):\n    return x + 2")) != plain
    assert code_digest(notebook_of("%time 1")) != code_digest(notebook_of("%time 2"))


@pytest.mark.parametrize(("steps", "status"), [(5000, 0), (200, 1)])
def test_verify_reruns_a_lesson_against_its_targets(steps, status, course):
    notebook = notebook_of(f"from tutorial_lib.lessons import record\nrecord(loss=1000 / {steps})")
    notebook.metadata["results"] = {"loss": [None, 1, "A loss"]}
    write_notebook(notebook, Path("toy.ipynb"))
    course("verify", "toy.ipynb", status=status)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("while True: pass", "(?s)timed out.*while True"),
        ("1 / 0", "(?s)ZeroDivisionError"),
        ("import os; os._exit(1)", "died"),
    ],
)
def test_a_cell_that_hangs_fails_or_dies_is_named(source, cause):
    with pytest.raises(LessonFailed, match="toy failed in code cell 2") as failure:
        execute(notebook_of("1", source, "3"), "toy", "quick", cell_seconds=5)
    failure.match(cause)


SPAWNED = """
import multiprocessing, torch
from tutorial_lib.core.objective import Loss, Objective
from tutorial_lib.lessons import record
from tutorial_lib.training import Plan, Trainer
from tutorial_lib.viz import LiveCurve

multiprocessing.set_start_method("spawn", force=True)  # as on Windows and macOS

class Shrink(Objective):
    def batch(self, step):
        return {"x": torch.randn(4, 2)}

    def losses(self, model, batch):
        return {"loss": Loss(model(batch["x"]).square().sum(), 4)}

trainer = Trainer(torch.nn.Linear(2, 1), Shrink(), Plan(200, 0.02), callbacks=[LiveCurve()])
trainer.run()
record(loss=trainer.history.losses["loss"][-1])
"""


def test_a_class_from_a_cell_trains_under_spawn_with_one_bar_and_one_curve():
    notebook = notebook_of(SPAWNED)
    execute(notebook, "toy", "quick")
    assert recorded_metrics(notebook, "quick")["loss"] < 0.01
    bar, curve, _ = (output.data for output in notebook.cells[0].outputs)
    assert "200/200" in bar["text/plain"] and "image/png" in curve
