"""The cell that installs the course on Google Colab, and the links that open notebooks there."""

import json
import re
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

from tutorial_lib.errors import CourseError
from tutorial_lib.files import write_text
from tutorial_lib.tools.working_copy import checkout

COLAB = "https://colab.research.google.com"
BADGE = f" [![Open in Colab]({COLAB}/assets/colab-badge.svg)]"
LINK = re.compile(rf"(\]\((?:\.\./)?notebooks/([\w/]+\.ipynb)\))(?:{re.escape(BADGE)}\S+)?(?= \|)")
GITHUB = re.compile(
    r"(?:https?://|git@)?(?:www\.)?github\.com[/:]([\w.-]+/[\w.-]+?)(?:\.git)?(?:/tree/(\S+?))?/?"
)
CELL = """\
# On Google Colab, this cell installs the course. Anywhere else it does nothing.
import sys

REPOSITORY = {address}  # the address from which git would clone the course
KEEP_DOWNLOADS = False  # True keeps them on your Google Drive, where they take up to 3 GB
if "google.colab" in sys.modules:
    import os
    import subprocess
    from importlib.metadata import version

    from google.colab import drive, output

    assert REPOSITORY, (
        "Paste the address of the course's repository, such as https://github.com/NAME/COURSE, "
        "between the quotes after REPOSITORY above. Then run this cell again."
    )
    colabs_own = "torch", "numpy", "ipywidgets", "ipykernel"
    keep = [f"{{name}}=={{version(name)}}" for name in colabs_own]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", f"git+{{REPOSITORY}}", *keep]
    done = subprocess.run(pip, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    output.enable_custom_widget_manager()
    if KEEP_DOWNLOADS:
        drive.mount("/content/drive")
        folder = "/content/drive/MyDrive/who-sees-what/downloads"
        os.environ.update(COURSE_CACHE=folder, HF_HUB_CACHE=f"{{folder}}/hub")"""


def repository() -> str | None:
    """The address in pyproject.toml, or None where the course was installed without that file."""
    if (root := checkout()) is None:
        return None
    project = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))
    return project["tool"]["course"]["repository"]


def colab_cell() -> str | None:
    return None if (address := repository()) is None else CELL.format(address=json.dumps(address))


def addresses(typed: str) -> tuple[str, str]:
    """Where pip finds the course, and where Colab finds its notebooks, which needs GitHub."""
    typed = typed.strip().removeprefix("git+")
    if on_github := GITHUB.fullmatch(typed):
        name, branch = on_github.groups()
        notebooks = f"{COLAB}/github/{name}/blob/{branch or 'main'}/notebooks"
        return f"https://github.com/{name}" + (f"@{branch}" if branch else ""), notebooks
    parts = urlsplit(typed)
    if "@" in parts.netloc:
        raise CourseError("Every notebook would show the name or password in that address.")
    if parts.scheme not in ("https", "file") or re.search(r"\s", typed):
        raise CourseError(f"{typed!r} is not an address such as https://github.com/NAME/COURSE.")
    return typed, ""


def with_badges(page: str, notebooks: str) -> str:
    """A badge after each table's links to notebooks. A lesson's opens its copy with blanks."""

    def linked(link: re.Match) -> str:
        name = link[2] if "/" in link[2] else f"colab/{link[2]}"
        return link[1] + (f"{BADGE}({notebooks}/{name})" if notebooks else "")

    return LINK.sub(linked, page)


def write_address(root: Path, typed: str) -> bool:
    """Into pyproject.toml, and into the badges. Returns whether there are any."""
    address, notebooks = addresses(typed)
    project = (root / "pyproject.toml").read_text(encoding="utf-8")
    line = f"repository = {json.dumps(address)}"
    write_text(root / "pyproject.toml", re.sub("(?m)^repository = .*", lambda _: line, project))
    for page in (root / "README.md", root / "docs" / "teaching.md"):
        write_text(page, with_badges(page.read_text(encoding="utf-8"), notebooks))
    return bool(notebooks)
