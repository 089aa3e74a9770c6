"""Write the address at which the course is published into its notebooks, and add Colab's badges.

python publish.py https://github.com/NAME/COURSE
"""

import json
import re
import sys
from pathlib import Path
from urllib.parse import urlsplit

import start

COLAB = "https://colab.research.google.com"
BADGE = f" [![Open in Colab]({COLAB}/assets/colab-badge.svg)]"
LINK = re.compile(rf"(\]\((?:\.\./)?notebooks/([\w/]+\.ipynb)\))(?:{re.escape(BADGE)}\S+)?(?= \|)")
GITHUB = re.compile(
    r"(?:https?://|git@)?(?:www\.)?github\.com[/:]([\w.-]+/[\w.-]+?)(?:\.git)?(?:/tree/(\S+?))?/?"
)


def addresses(typed: str) -> tuple[str, str]:
    """Where pip finds the course, and where Colab finds its notebooks, which needs GitHub."""
    typed = typed.strip().removeprefix("git+")
    if on_github := GITHUB.fullmatch(typed):
        name, branch = on_github.groups()
        notebooks = f"{COLAB}/github/{name}/blob/{branch or 'main'}/notebooks"
        return f"https://github.com/{name}" + (f"@{branch}" if branch else ""), notebooks
    parts = urlsplit(typed)
    if "@" in parts.netloc:
        sys.exit("Every notebook would show the name or password in that address.")
    if parts.scheme not in ("https", "file") or re.search(r"\s", typed):
        sys.exit(f"{typed!r} is not an address such as https://github.com/NAME/COURSE.")
    return typed, ""


def with_badges(page: str, notebooks: str) -> str:
    """A badge after each table's links to notebooks. A lesson's opens its copy with blanks."""

    def linked(link: re.Match) -> str:
        name = link[2] if "/" in link[2] else f"colab/{link[2]}"
        return link[1] + (f"{BADGE}({notebooks}/{name})" if notebooks else "")

    return LINK.sub(linked, page)


def write_address(root: Path, typed: str) -> None:
    """Into pyproject.toml, from which `course sync` takes it, and into the badges."""
    address, notebooks = addresses(typed)
    project = (root / "pyproject.toml").read_text(encoding="utf-8")
    line = f"repository = {json.dumps(address)}"
    pages = {"pyproject.toml": re.sub("(?m)^repository = .*", lambda _: line, project)}
    for name in "README.md", "docs/teaching.md":
        pages[name] = with_badges((root / name).read_text(encoding="utf-8"), notebooks)
    for name, text in pages.items():
        (root / name).write_text(text, encoding="utf-8", newline="\n")
    if not notebooks:
        print("There are no badges, since Colab opens notebooks only from GitHub.")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    write_address(start.ROOT, sys.argv[1])
    sys.exit(start.main(["sync"]))
