"""`course trial`."""

from pathlib import Path
from typing import Annotated

import typer

from tutorial_lib.cli.common import AsJson, report
from tutorial_lib.data import bundle as bundles
from tutorial_lib.speed import trial as trials
from tutorial_lib.training.devices import pick_device


def trial(
    bundle: Annotated[
        Path | None, typer.Option(help="A zip file from `course data --pack`, to unpack first.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Briefly try the GPU tests, the benchmark, every task and every lesson's code."""
    if bundle:
        bundles.unpack(bundle)
    passed = {}
    for name, ok, seconds, output in trials.trial():
        passed[name] = ok
        if not as_json:
            detail = output.splitlines()[-1][:70] if ok else f"\n{output[-3000:]}"
            verdict = "ok" if ok else "FAILED"
            print(f"{verdict:6} {name:26} {seconds:4.0f} s  {detail}", flush=True)
    summary = f"{sum(passed.values())} of {len(passed)} parts passed on {pick_device()}."
    report(as_json, {"device": str(pick_device()), "passed": passed}, [summary])
    raise typer.Exit(0 if all(passed.values()) else 1)
