"""`course site`."""

from pathlib import Path
from typing import Annotated

import typer

from tutorial_lib.cli.common import AsJson, report


def site(
    out: Annotated[Path, typer.Option(help="A new folder.")] = Path("site"),
    force: Annotated[bool, typer.Option("--force", help="Replace an earlier site.")] = False,
    as_json: AsJson = False,
) -> None:
    """Build the saved lessons and the manual into a static website."""
    from tutorial_lib.website.build import build_site  # it needs Jupyter's packages

    build_site(out, force)
    report(as_json, {"folder": str(out)}, [f"The site is ready. Open {out / 'index.html'}."])
