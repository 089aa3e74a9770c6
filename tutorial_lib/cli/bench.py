"""`course bench`."""

from typing import Annotated, Any

import typer

from tutorial_lib.cli.common import AsJson, report
from tutorial_lib.speed import bench as benchmark
from tutorial_lib.training.scales import current_scale


def bench(
    parts: Annotated[
        list[str] | None, typer.Argument(help="Such as mlm, generate or batches. Default: all.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, help="How often each side is timed.")] = 9,
    scale: Annotated[
        str | None, typer.Option(help="quick only tries the code. The other scales are alike.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Time our models and those of transformers in turn, on the same work."""
    result = benchmark.bench(parts or [], rounds, tiny=current_scale(scale) == "quick")
    machine = result["machine"]
    lines = [
        f"On {machine['device']} with {machine['threads']} threads, in {machine['precision']}. "
        f"A large matrix product runs at {machine['product_rate'] / 1e9:,.0f} GFLOP/s."
    ]
    for name, race in result["races"].items():
        low, high = race["range"]
        lines += [f"{name}: {race['speedup']:.2f} times as fast (from {low:.2f} to {high:.2f})"]
        lines += [_side("ours", race["ours"]), _side("transformers", race["theirs"])]
    lines += [f"batches for {name}: {s:.1%} of a step" for name, s in result["batch_share"].items()]
    report(as_json, result, lines)


def _side(name: str, side: dict[str, Any]) -> str:
    return (
        f"  {name:12} {1000 * side['seconds']:8.1f} ms, peak {side['peak_bytes'] / 1e6:6.1f} MB, "
        f"{side['share_of_product_rate']:.0%} of the product rate"
    )
