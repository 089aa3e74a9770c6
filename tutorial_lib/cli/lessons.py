"""The commands that open, run and maintain the lessons, and that examine the machine."""

import importlib.util
import os
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from tutorial_lib.cli import AsJson, Force, Scale, app, report, run_module
from tutorial_lib.data import downloads
from tutorial_lib.errors import CourseError
from tutorial_lib.files import unused_path, write_text
from tutorial_lib.tools.doctor import Finding, attempts, examine
from tutorial_lib.tools.records import RUN_KEY, misses, recorded_metrics, with_tables
from tutorial_lib.tools.working_copy import (
    PACKAGE,
    checkout,
    copy_files,
    lesson_files,
    notebooks_in,
    with_blanks,
    working_files,
)
from tutorial_lib.training import current_scale, pick_device

PASS_ON = {"allow_extra_args": True, "ignore_unknown_options": True}
SAVE_PICTURES = "--ContentsManager.pre_save_hook=tutorial_lib.tools.notebooks.keep_only_pictures"
MOST_WORKERS = 2  # each may hold several published models, in about 4 GB
Lessons = Annotated[list[str] | None, Argument(help="Numbers, names or paths. Default: all.")]
Complete = Annotated[bool, Option("--complete", help="With our code in the parts' cells.")]


def _working_copy(complete: bool = False) -> Path:
    return (checkout() or Path.cwd()) / ("complete-notebooks" if complete else "my-notebooks")


@app.command(context_settings=PASS_ON)
def lab(
    context: typer.Context,
    folder: Path | None = Option(None, help="Your working copy. Default: my-notebooks."),
    complete: Complete = False,
) -> None:
    """Open lesson 00 in JupyterLab. Other options, such as --no-browser, go to JupyterLab."""
    folder = folder or _working_copy(complete)
    init(folder, complete)
    sys.stdout.flush()
    options = [f"--LabApp.default_url=/lab/tree/{lesson_files()[0].name}", SAVE_PICTURES]
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # as in most containers
        options.append("--allow-root")
    # Our settings hide nbgrader's Validate button, which would call any lesson a success.
    settings = [str(PACKAGE / "tools" / "jupyter"), os.environ.get("JUPYTER_CONFIG_PATH")]
    os.environ["JUPYTER_CONFIG_PATH"] = os.pathsep.join(filter(None, settings))
    from jupyterlab.labapp import LabApp

    os.chdir(folder)
    LabApp.launch_instance([*options, *context.args])


@app.command()
def init(folder: Path, complete: Complete = False, as_json: AsJson = False) -> None:
    """Copy the lessons, the assignments and the manual to a folder, never over your edits."""
    result = copy_files(folder, working_files(complete))
    lines = [f"The lessons are in {folder} ({len(result.copied)} new or updated)."]
    lines += [
        f"Kept your {name}. The course has a newer one: rename yours and run this again to get it."
        for name in result.kept_back
    ]
    report(as_json, vars(result), lines)


@app.command()
def progress(
    folder: Path | None = Option(None, help="Your working copy. Default: my-notebooks."),
    ours: str | None = Option(None, metavar="PART", help="Go back to our code for this part."),
    as_json: AsJson = False,
) -> None:
    """Draw the map of the parts, with those that you have written ticked."""
    from tutorial_lib.tools import parts  # it draws on every lesson's module

    file = parts.MyFile(folder or _working_copy())
    if ours:
        file.go_back(ours)
    found = parts.states(file)
    report(as_json, {"file": str(file.path), "lessons": found}, parts.draw_map(found, file))


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check versions, the device, the data, the disk and the grader's confinement."""
    from tutorial_lib.classroom.runner import confinement_here

    findings = [*examine(), Finding("Grading", confinement_here())]
    lines = [
        f"{'ok     ' if f.ok else 'PROBLEM'}  {f.subject:9} {f.detail} {f.remedy}".rstrip()
        for f in findings
    ]
    healthy = all(finding.ok for finding in findings)
    report(as_json, {"ok": healthy, "findings": [asdict(f) for f in findings]}, lines)
    raise typer.Exit(0 if healthy else 1)


@app.command()
def data(
    names: list[str] | None = Argument(None, help="Default: all that the lessons use."),
    pack: Path | None = Option(None, help="Also put them in this zip file."),
    unpack: Path | None = Option(None, help="Fill the cache from such a zip file."),
    as_json: AsJson = False,
) -> None:
    """Fetch corpora and models ahead of time, or carry them to a machine without a network."""
    if unpack and (pack or names):
        raise CourseError("--unpack takes the whole bundle. Give it neither names nor --pack.")
    if unpack:
        ready = downloads.unpack(unpack)
    else:
        ready = names or downloads.lesson_downloads()
        files = downloads.fetch_all(ready)
        if pack:
            downloads.pack(files, pack)
    report(as_json, {"ready": ready}, [f"Ready: {', '.join(ready)}."])


@app.command()
def run(
    lessons: Lessons = None,
    scale: Scale = None,
    save: bool = Option(False, "--save", help="Write the outputs into the notebook."),
    timeout: int = Option(1800, min=1, help="Seconds allowed for one cell."),
    script: bool = Option(False, "--script", help="As plain Python, without Jupyter."),
    as_json: AsJson = False,
) -> None:
    """Execute lessons from top to bottom."""
    scale, paths = current_scale(scale), lesson_files(lessons or [])
    if script:
        if save or as_json:
            raise CourseError("--script only prints. It goes with neither --save nor --json.")
        os.environ["COURSE_SCALE"] = scale
        failed = (run_module("tutorial_lib.tools.script", str(path.resolve())) for path in paths)
        raise typer.Exit(int(any(failed)))
    results, lines = {}, []
    for path in paths:
        notebook = _executed(path, scale, timeout, save)
        seconds, metrics = notebook.metadata[RUN_KEY]["seconds"], recorded_metrics(notebook, scale)
        results[path.stem] = {"seconds": seconds, "metrics": metrics}
        lines.append(f"{path.stem}: {seconds:.0f} s at {scale} scale")
        lines += [f"  {name}: {value:.4g}" for name, value in metrics.items()]
    report(as_json, {"lessons": results}, lines)


def _executed(path: Path, scale: str, timeout: int = 1800, save: bool = False) -> Any:
    from tutorial_lib.tools import notebooks  # it needs Jupyter's packages

    before, notebook = path.read_bytes(), notebooks.read_notebook(path)
    try:
        notebooks.execute(notebook, path.stem, scale, timeout)
    except notebooks.LessonFailed as failure:
        print(failure, file=sys.stderr)
        raise typer.Exit(1) from None
    if save and path.read_bytes() != before:
        beside = unused_path(path.with_stem(f"{path.stem}-run"))
        notebooks.write_notebook(notebook, beside)
        raise CourseError(f"{path} was edited while it ran, so this run is saved as {beside}.")
    if save:
        notebooks.write_notebook(notebook, path)
    return notebook


@app.command(hidden=True)
def verify(lessons: Lessons = None, as_json: AsJson = False) -> None:
    """Rerun lessons at laptop scale, and exit with 1 if a result misses its target."""
    missed = {path.stem: misses(_executed(path, "laptop")) for path in lesson_files(lessons or [])}
    lines = [f"{name}: {f'missed {found}' if found else 'ok'}" for name, found in missed.items()]
    report(as_json, {"missed": missed}, lines)
    raise typer.Exit(int(any(missed.values())))


@app.command(hidden=True)
def sync(
    lessons: Lessons = None,
    check: bool = Option(False, "--check", help="Change nothing; exit 1 on drift."),
    as_json: AsJson = False,
) -> None:
    """Refresh the mirrored cells, the cell for Colab, and the tables of results."""
    from tutorial_lib.tools import notebooks

    read = {path: notebooks.read_notebook(path) for path in lesson_files(lessons or [])}
    others = [] if lessons else notebooks_in("instructor") + notebooks_in("assignments")
    drifted = {}
    for path, notebook in (read | {p: notebooks.read_notebook(p) for p in others}).items():
        if names := notebooks.sync(notebook):
            drifted[path.stem] = names
            if not check:
                notebooks.write_notebook(notebook, path)
    root = None if lessons else checkout()
    for page in (root / "README.md", root / "docs/results.md") if root else ():
        text = page.read_text(encoding="utf-8")
        if (new := with_tables(text, {path.stem: read[path] for path in read})) != text:
            drifted[page.name] = ["its table of results"]
            if not check:
                write_text(page, new)
    for path in read if root and notebooks.repository() else ():  # what the badges open
        copy, blanked = path.parent / "colab" / path.name, with_blanks(path).decode("utf-8")
        if not copy.exists() or copy.read_text(encoding="utf-8") != blanked:
            drifted[f"colab/{path.stem}"] = ["its copy of the lesson"]
            if not check:
                write_text(copy, blanked)
    verb = "is out of date in" if check else "was updated in"
    lines = [f"{name} {verb} {', '.join(parts)}." for name, parts in drifted.items()]
    report(as_json, {"drifted": drifted}, lines or ["Every mirrored cell matches the library."])
    raise typer.Exit(int(check and bool(drifted)))


@app.command(hidden=True)
def site(out: Path = Path("site"), force: Force = False, as_json: AsJson = False) -> None:
    """Build the saved lessons and the manual into a static website."""
    from tutorial_lib.tools.site import build_site

    build_site(out, force)
    report(as_json, {"folder": str(out)}, [f"The site is ready. Open {out / 'index.html'}."])


@app.command(context_settings=PASS_ON, hidden=True)
def test(context: typer.Context) -> None:
    """Run lint, types, unit tests, every lesson and the browser tests. Options go to pytest."""
    root = checkout()
    if root is None:
        raise CourseError("The tests are not in the installed package. Run them from a clone.")
    tools = ("ruff", "mypy", "pytest", "nbval", "xdist")
    if missing := [tool for tool in tools if not importlib.util.find_spec(tool)]:
        raise CourseError(f'{", ".join(missing)} not installed. Run: pip install -e ".[dev]"')
    downloads.fetch_all(downloads.lesson_downloads())  # so that no test has to fetch a corpus
    browser = root / "tests" / "browser"  # its tests serve bertviz's scripts themselves
    if (npm := shutil.which("npm")) and not (browser / "node_modules/.package-lock.json").exists():
        options = ["--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"]
        subprocess.run([npm, "install", *options], cwd=browser, check=False)
    workers = min(os.cpu_count() or 1, MOST_WORKERS)
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # small models gain more from a second test
    pytest = ["pytest", "-n", str(workers), "--dist", "worksteal", *context.args]
    steps = [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], pytest]
    for step in steps:
        print(f"== {' '.join(step)}", flush=True)
        if status := run_module(*step, folder=root):
            raise typer.Exit(status)


@app.command(hidden=True)
def bench(
    parts: list[str] | None = Argument(None, help="Such as mlm or batches. Default: all."),
    rounds: int = Option(9, min=1, help="How often each side is timed."),
    scale: str | None = Option(None, help="quick only tries the code. The others are alike."),
    as_json: AsJson = False,
) -> None:
    """Time our models and those of transformers in turn, on the same work."""
    from tutorial_lib.tools import benchmark

    result = benchmark.bench(parts or [], rounds, tiny=current_scale(scale) == "quick")
    machine = result["machine"]
    lines = [
        f"On {machine['device']} with {machine['threads']} threads, in {machine['precision']}. "
        f"A large matrix product runs at {machine['product_rate'] / 1e9:,.0f} GFLOP/s."
    ]
    for name, found in result["benchmarks"].items():
        low, high = found["range"]
        lines.append(f"{name}: {found['speedup']:.2f} times as fast (from {low:.2f} to {high:.2f})")
        for who, side in (("ours", found["ours"]), ("transformers", found["theirs"])):
            cost = f"{1000 * side['seconds']:8.1f} ms, peak {side['peak_bytes'] / 1e6:6.1f} MB"
            share = side["share_of_product_rate"]
            lines.append(f"  {who:12} {cost}, {share:.0%} of the product rate")
    lines += [f"batches for {name}: {s:.1%} of a step" for name, s in result["batch_share"].items()]
    report(as_json, result, lines)


@app.command(hidden=True)
def trial(
    bundle: Path | None = Option(None, help="From `course data --pack`, to unpack first."),
    as_json: AsJson = False,
) -> None:
    """Briefly try the GPU tests, the benchmark, every task and every lesson's code."""
    if bundle:
        downloads.unpack(bundle)
    passed = {}
    for name, ok, seconds, output in attempts():
        passed[name] = ok
        if not as_json:
            detail = output.splitlines()[-1][:70] if ok else f"\n{output[-3000:]}"
            verdict = "ok" if ok else "FAILED"
            print(f"{verdict:6} {name:26} {seconds:4.0f} s  {detail}", flush=True)
    summary = f"{sum(passed.values())} of {len(passed)} parts passed on {pick_device()}."
    report(as_json, {"device": str(pick_device()), "passed": passed}, [summary])
    raise typer.Exit(0 if all(passed.values()) else 1)
