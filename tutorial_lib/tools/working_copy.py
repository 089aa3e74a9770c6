"""Where the lessons are, and the working copy, in which their parts are left to the learner."""

import ast
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from tutorial_lib.errors import CourseError
from tutorial_lib.files import atomic_file, file_digest, read_json, write_json

PACKAGE = Path(__file__).resolve().parents[1]
COPIED = ".copied.json"  # the digest of each file as it was when we copied it
MANUAL = "README.md", "CHANGELOG.md", "LICENSE", "docs/*.*", "data/README.md"
MAGIC = "%%part"
START = """\
from tutorial_lib.tools.parts import MyParts

begin()
my_parts = MyParts(globals(), lesson="{number}")"""
SOLUTION = "\n<details><summary>Solution</summary>\n\n```python\n{code}\n```\n</details>"


def checkout() -> Path | None:
    """The repository's root, or None if the course was installed from a wheel."""
    return None if (PACKAGE / "notebooks").is_dir() else PACKAGE.parent


def notebooks_in(folder: str = "") -> list[Path]:
    """The lessons, or the notebooks in "assignments" or "instructor" beside them."""
    return sorted(((checkout() or PACKAGE) / "notebooks" / folder).glob("*.ipynb"))


def lesson_files(names: Sequence[str] = ()) -> list[Path]:
    """All the lessons, or those picked by number ("4", "04"), by name or by path."""
    lessons, picked = notebooks_in(), []
    for name in names:
        if name.endswith(".ipynb") and Path(name).is_file():
            picked.append(Path(name))
            continue
        stem = name.removesuffix(".ipynb")
        matches = [p for p in lessons if stem.zfill(2) in (p.stem, *p.stem.split("_", 1))]
        if not matches:
            known = ", ".join(path.stem for path in lessons)
            raise CourseError(f"There is no lesson {name!r}. The lessons are {known}.")
        picked += matches
    return picked or lessons


def defined_name(node: ast.stmt) -> str | None:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return node.name
    if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
        return node.targets[0].id
    return None


def library_source(dotted: str) -> str:
    """The text of a top-level function, class or constant, with its decorators."""
    *module, name = dotted.split(".")
    file = PACKAGE.joinpath(*module).with_suffix(".py")
    text = file.read_text(encoding="utf-8") if file.is_file() else ""
    for node in ast.parse(text).body:
        if defined_name(node) == name:
            first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
            return "\n".join(text.split("\n")[first - 1 : node.end_lineno])
    raise CourseError(f"A cell mirrors {dotted}, but the library has no such definition.")


def blank(code: str, given: Sequence[str] = ()) -> str:
    """A function or class with its signatures and docstrings. Only `given` methods stay whole."""
    lines, [definition] = code.split("\n"), ast.parse(code).body
    members = definition.body if isinstance(definition, ast.ClassDef) else [definition]
    for function in reversed(members):
        if isinstance(function, ast.FunctionDef) and function.name not in given:
            first = function.body[0]
            kept = first.end_lineno or 0 if ast.get_docstring(function) else first.lineno - 1
            while lines[kept - 1].lstrip().startswith("#"):  # a comment would be a hint
                kept -= 1
            lines[kept : function.end_lineno] = [
                " " * first.col_offset + "raise NotImplementedError"
            ]
    return "\n".join(lines)


def with_blanks(lesson: Path) -> bytes:
    """The lesson, with each part's code moved from its cell to a fold beneath its hints."""
    notebook = read_json(lesson)
    cells = notebook["cells"]
    for cell, hints in zip_longest(cells, cells[1:]):
        code = "".join(cell["source"])
        for shown in (cell, *cell.get("outputs", ())):  # a number is for a cell that you have run
            shown.update(dict.fromkeys(shown.keys() & {"execution_count"}))
        if "part" in cell["metadata"]:
            [dotted] = cell["metadata"].pop("mirror")  # or `course sync` would erase the answer
            empty = blank(code, cell["metadata"].pop("part").get("given", ()))
            cell["source"] = f"{MAGIC} {dotted.rpartition('.')[2]}\n{empty}"
            hints["source"] = "".join(hints["source"]) + SOLUTION.format(code=code)
        elif cell["cell_type"] == "code" and code.endswith("\n\nbegin()"):
            cell["source"] = code.removesuffix("\nbegin()") + START.format(number=lesson.name[:2])
    return json.dumps(notebook, indent=1, ensure_ascii=False).encode("utf-8")


@dataclass
class CopyReport:
    copied: list[str] = field(default_factory=list)
    kept_back: list[str] = field(default_factory=list)  # edited here, and updated in the course


def working_files(complete: bool = False) -> dict[str, bytes]:
    """JupyterLab opens nothing outside its folder, so the manual comes along, and links follow."""
    files, root = {}, checkout() or PACKAGE
    for lesson in lesson_files():
        content = lesson.read_bytes() if complete else with_blanks(lesson)
        files[lesson.name] = content.replace(b"](../docs/", b"](manual/docs/")
    files |= {f"assignments/{path.name}": path.read_bytes() for path in notebooks_in("assignments")}
    for page in (path for pattern in MANUAL for path in root.glob(pattern)):
        content = re.sub(rb"(\]\((?:\.\./)?)notebooks/", rb"\1../", page.read_bytes())
        files[f"manual/{page.relative_to(root).as_posix()}"] = content
    return files


def _fingerprint(name: str, content: bytes) -> str:
    """Of a notebook's cells and outputs. Merely opening it can rewrite its layout and metadata."""
    import nbformat

    with suppress(ValueError, AttributeError, nbformat.ValidationError):  # it may be damaged
        if name.endswith(".ipynb"):
            cells = nbformat.reads(content.decode("utf-8"), as_version=4).cells
            kept = [(c.cell_type, c.source, c.get("outputs"), c.get("attachments")) for c in cells]
            same = json.loads(json.dumps(kept), parse_int=float)  # a browser writes 1.0 as 1
            content = json.dumps(same, sort_keys=True).encode("ascii")
    return hashlib.sha256(content).hexdigest()


def copy_files(folder: Path, files: Mapping[str, bytes]) -> CopyReport:
    """Add missing files and update untouched ones. A file that was changed is never replaced."""
    if folder.is_file():
        raise CourseError(f"{folder} is a file, not a folder.")
    copied = read_json(folder / COPIED) if (folder / COPIED).exists() else {}
    report = CopyReport()
    for name, content in files.items():
        target, newest, before = folder / name, _fingerprint(name, content), copied.get(name)
        found = target.read_bytes() if target.exists() else None
        present = newest if found == content else found and _fingerprint(name, found)
        if present != newest and (found is None or before in (present, file_digest(target))):
            with atomic_file(target) as scratch:
                scratch.write_bytes(content)
            report.copied.append(name)
        elif newest not in (present, before):
            report.kept_back.append(name)
            continue
        copied[name] = newest
    write_json(folder / COPIED, copied)
    return report
