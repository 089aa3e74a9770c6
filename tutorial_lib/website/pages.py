"""Turn a saved notebook into one that Sphinx can show, with its pictures and explorers as files."""

import base64
import html
from pathlib import Path

from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell

from tutorial_lib.files import write_text
from tutorial_lib.lessons.notebook import COLAB_KEY, code_cells
from tutorial_lib.viz.page import KEPT_KEY, explorer_page

NOTE = (
    '<p class="saved-run">This page is for reading. <a href="{name}" download>Download the '
    "notebook</a> to do the exercises, and to use the widgets that need Python.</p>"
)


def for_the_site(notebook: NotebookNode, name: str, beside: Path) -> NotebookNode:
    """`beside` is the folder whose files will stand next to the finished page."""
    notebook.cells = [cell for cell in notebook.cells if not cell.metadata.get(COLAB_KEY)]
    outputs = (output for cell in code_cells(notebook) for output in cell.outputs)
    pictures = (output for output in outputs if "image/png" in output.get("data", {}))
    for number, output in enumerate(pictures, start=1):
        output.data = {"text/html": _shown(output, beside, f"figures/{Path(name).stem}-{number}")}
        output.metadata = {}
    title, _, rest = notebook.cells[0].source.partition("\n")
    note = NOTE.format(name=html.escape(name))
    notebook.cells[0] = new_markdown_cell(f"{title}\n\n{note}\n\n{rest}")
    return notebook


def _shown(output: NotebookNode, beside: Path, stem: str) -> str:
    look = output.metadata.get("image/png", {})
    alt = html.escape(look.get("alt", ""))
    (beside / stem).parent.mkdir(parents=True, exist_ok=True)
    if explorer := output.metadata.get(KEPT_KEY):
        write_text(beside / f"{stem}.html", explorer_page(**explorer))
        return f'<iframe class="explorer" src="{stem}.html" title="{alt}" loading="lazy"></iframe>'
    (beside / f"{stem}.png").write_bytes(base64.b64decode(output.data["image/png"]))
    width = f' width="{int(look["width"])}"' if "width" in look else ""
    return f'<img src="{stem}.png" alt="{alt}"{width}>'
