"""What a saved run recorded, whether it still belongs to the code, and its tables in the docs."""

import ast
import math
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from inspect import getsource, ismodule
from typing import Any

from tutorial_lib.files import digest
from tutorial_lib.lessons import RECORD_KEY
from tutorial_lib.recipes import recipe_for
from tutorial_lib.training import Sizes

Notebook = Any  # nbformat's, which a server without Jupyter cannot import
RUN_KEY = "course_run"  # in a notebook's metadata: the scale, time and code of its last saved run
COLAB_KEY = "colab_setup"  # in the metadata of the cell that installs the course on Colab


# The library code on which a lesson's numbers depend. Figures, messages and users' files do not.
COMPUTES = re.compile(r"tutorial_lib\.(core|text|models|training|recipes|lessons|data(?!\.own))")
TABLE = re.compile(r"(<!-- course sync: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def code_cells(notebook: Notebook) -> list[Notebook]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def _essence(node: Any) -> Any:
    """A syntax tree without its layout, comments, docstrings, annotations, imports and errors."""
    if isinstance(node, list):
        return list(filter(None, map(_essence, node)))
    if not isinstance(node, ast.AST):
        return repr(node)
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    if is_docstring or isinstance(node, ast.Import | ast.ImportFrom | ast.Raise):
        return None
    parts = [v for name, v in ast.iter_fields(node) if name not in ("annotation", "returns")]
    return [type(node).__name__, *(_essence(part) for part in parts if part not in (None, []))]


def _gather(tree: ast.AST, names: Mapping[str, Any], found: dict[str, Any]) -> None:
    """Add the sizes, numbers and definitions that the code refers to, and what those refer to."""
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name):
                value = names.get(name)
            case ast.Attribute(value=ast.Name(id=owner), attr=name) if ismodule(names.get(owner)):
                value = COMPUTES.match(names[owner].__name__) and vars(names[owner]).get(name)
            case ast.Call(func=ast.Name(id="recipe_for"), args=[ast.Constant(value=str(task))]):
                value = type(recipe_for(task))
            case _:
                continue
        if isinstance(value, Sizes | int | float):
            found[f"{name} = {getattr(value, 'laptop', value)}"] = None
        elif callable(value) and COMPUTES.match(module := str(getattr(value, "__module__", ""))):
            if (key := f"{module}.{value.__name__}") in found:
                continue
            found[key] = _essence(definition := ast.parse(getsource(value)))
            _gather(definition, vars(sys.modules[module]), found)


def code_digest(notebook: Notebook) -> str:
    """Of what can change a laptop's results: the cells, and what they use of the library."""
    code = "\n".join(c.source for c in code_cells(notebook) if not c.metadata.get(COLAB_KEY))
    names: dict[str, Any] = {}
    found: dict[str, Any] = {"": code}  # as it stands, if it has %magics and so cannot be parsed
    with suppress(SyntaxError, ImportError):
        tree = ast.parse(code)
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and str(node.module).startswith("tutorial_lib"):
                exec(ast.unparse(node), names)
        found[""] = _essence(tree)
        _gather(tree, names, found)
    return digest(sorted(found.items()))


def outputs_are_current(notebook: Notebook) -> bool:
    return notebook.metadata.get(RUN_KEY, {}).get("code") == code_digest(notebook)


def recorded_metrics(notebook: Notebook, scale: str) -> dict[str, Any]:
    """What the lesson passed to `record` in a run at that scale."""
    outputs = [output for cell in code_cells(notebook) for output in cell.outputs]
    records = [output.get("metadata", {}).get(RECORD_KEY) for output in outputs]
    return {k: v for r in records if r and r["scale"] == scale for k, v in r["metrics"].items()}


def misses(notebook: Notebook) -> dict[str, Any]:
    """The results that lie outside their targets, which the notebook's metadata gives."""
    found, missed = recorded_metrics(notebook, "laptop"), {}
    for name, (low, high, _) in notebook.metadata.get("results", {}).items():
        value = found.get(name, math.nan)
        if not (value if low is None else low) <= value <= (value if high is None else high):
            missed[name] = value
    return missed


def with_tables(page: str, lessons: Mapping[str, Notebook]) -> str:
    """The page, with new rows between each `<!-- course sync: NAME -->` and `<!-- end -->`."""
    tables: dict[str, list] = {
        "headlines": [("Lesson", "Result", "Ours", "Beside"), ["---"] * 4],
        "results": [("Lesson", "Result and method", "Value"), ["---"] * 3],
    }
    for name, notebook in lessons.items():
        found = recorded_metrics(notebook, "laptop")
        for row in notebook.metadata.get("headlines", []):
            tables["headlines"].append([name[:2], *(cell.format(**found) for cell in row)])
            for key in re.findall(r"{(\w+):", "".join(row)):  # in the README's order
                *_, method = notebook.metadata["results"][key]
                tables["results"].append([name[:2], method, f"{found[key]:.4g}"])
    lines = {name: "".join(f"| {' | '.join(r)} |\n" for r in rows) for name, rows in tables.items()}
    return TABLE.sub(lambda place: f"{place[1]}\n{lines[place[2]]}\n{place[3]}", page)
