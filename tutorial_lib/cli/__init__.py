"""The `course` command: arguments and printing only. Its modules add their commands to `app`."""

import io
import json
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import torch
import typer

from tutorial_lib.errors import FREE_THE_CARD, CourseError

app = typer.Typer(
    help="Who Sees What: build the Transformer and its descendants from scratch.",
    epilog="docs/commands.md also has the commands for changing and timing the course.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Force = Annotated[bool, typer.Option("--force", help="Replace what an earlier command wrote.")]
Scale = Annotated[str | None, typer.Option(help="quick, laptop or gpu. Default: COURSE_SCALE.")]
Encoding = Annotated[str | None, typer.Option(help="In place of the one that is found.")]


def report(as_json: bool, result: dict[str, Any], lines: list[str]) -> None:
    for line in [json.dumps(result)] if as_json else lines:
        print(line)


def run_module(*arguments: str, folder: Path | None = None) -> int:
    """Run `python -m ...`. Ctrl-C reaches that program too, so let it decide when to stop."""
    with subprocess.Popen([sys.executable, "-m", *arguments], cwd=folder) as process:
        while True:
            try:
                return process.wait()
            except KeyboardInterrupt:
                continue


def main() -> None:
    for name in ("lessons", "models", "classroom"):  # in the order of --help
        import_module(f"{__name__}.{name}")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Windows would pipe in a legacy code page
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="course")
    except (CourseError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except torch.OutOfMemoryError:  # outside training, which has its own advice
        print(f"Error: The GPU ran out of memory. {FREE_THE_CARD}", file=sys.stderr)
        sys.exit(2)
