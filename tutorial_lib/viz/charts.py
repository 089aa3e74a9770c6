"""Lines, bars, intervals, histograms and vectors in a plane."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from tutorial_lib.training.scores import interval, mean_and_margin
from tutorial_lib.viz.style import BLUE, GREY, INK, ORANGE, Picture, as_array, finish, styled

VALUE: dict[str, Any] = {"fontsize": 8.5, "bbox": {"fc": "white", "lw": 0, "pad": 0.5}}
MARKERS = "osD^vP"  # so that colour is never the only difference between two lines


def draw_baselines(
    axes: Axes, baselines: Mapping[str, float] | None, upright: bool = False
) -> None:
    for (label, level), dashes in zip((baselines or {}).items(), cycle(["--", ":", "-."])):
        draw = axes.axvline if upright else axes.axhline
        draw(level, color=GREY, linestyle=dashes, linewidth=1.2, label=label)


def legend_beside(axes: Axes) -> None:
    axes.legend(loc="upper left", bbox_to_anchor=(1.01, 1))


@styled
def lines(
    xs: Any,
    series: Mapping[str, Any],
    *,
    x: str,
    y: str,
    alt: str,
    log: str = "",
    baselines: Mapping[str, float] | None = None,
    dashed: Sequence[str] = (),
) -> Picture:
    """One line per series over the shared `xs`. `log` is "x", "y" or "xy".

    A series may have several runs, one to a row. It is drawn as their mean and their range.
    Those named in `dashed` let the line behind them show.
    """
    figure = Figure(figsize=(5.8, 3.1))
    axes = figure.subplots()
    for index, (label, ys) in enumerate(series.items()):
        marker = MARKERS[index % len(MARKERS)] if len(xs) <= 24 else None
        runs = np.atleast_2d(as_array(ys))
        [line] = axes.plot(as_array(xs), runs.mean(axis=0), label=label, marker=marker, ms=4.5)
        if label in dashed:
            line.set(linestyle=(0, (2, 3)), markerfacecolor="none", markersize=8)
        if len(runs) > 1:
            band = as_array(xs), runs.min(axis=0), runs.max(axis=0)
            axes.fill_between(*band, color=line.get_color(), alpha=0.18, linewidth=0)
    draw_baselines(axes, baselines)
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        if name in log:
            axes.set(**{f"{name}scale": "log"})
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
            axis.set_minor_formatter(NullFormatter())
    if "x" in log and len(xs) <= 10:
        axes.set_xticks(as_array(xs))
        axes.set_xticks([], minor=True)
    axes.set(xlabel=x, ylabel=y)
    axes.grid(axis="y")
    if len(series) + len(baselines or {}) > 1:
        legend_beside(axes)
    return finish(figure, alt)


@styled
def bars(
    values: Mapping[str, Any],
    *,
    x: str,
    alt: str,
    form: str = "{:.1f}",
    baselines: Mapping[str, float] | None = None,
) -> Picture:
    """Horizontal bars. A value may itself be a mapping, which gives a group of bars."""
    groups = {k: v if isinstance(v, Mapping) else {"": v} for k, v in values.items()}
    series = list(next(iter(groups.values())))
    figure = Figure(figsize=(5.6, 0.5 + len(groups) * (0.12 + 0.22 * len(series))))
    axes = figure.subplots()
    height = 0.78 / len(series)
    for index, name in enumerate(series):
        places = np.arange(len(groups)) + (index - (len(series) - 1) / 2) * height
        lengths = [float(group[name]) for group in groups.values()]
        drawn = axes.barh(places, lengths, height * 0.92, label=name)
        axes.bar_label(drawn, list(map(form.format, lengths)), padding=3, **VALUE)
    axes.set_yticks(range(len(groups)), list(groups))
    axes.tick_params(axis="y", length=0)
    axes.invert_yaxis()
    axes.margins(x=0.14)
    axes.set_xlabel(x)
    draw_baselines(axes, baselines, upright=True)
    if len(series) > 1 or baselines:
        legend_beside(axes)
    return finish(figure, alt)


@styled
def vectors(
    arrows: Mapping[str, Any], picked: Mapping[str, Any], *, axes_names: Sequence[str], alt: str
) -> Picture:
    """Two-dimensional vectors as arrows, with the `picked` ones in another colour."""
    figure = Figure(figsize=(4.4, 3.8))
    axes = figure.subplots()
    for group, colour in ((arrows, BLUE), (picked, ORANGE)):
        for label, vector in group.items():
            tip = as_array(vector).tolist()
            style = {"arrowstyle": "-|>", "color": colour, "lw": 2, "shrinkA": 0, "shrinkB": 0}
            axes.annotate("", tip, (0, 0), arrowprops=style)
            axes.annotate(label, tip, (4, 4), textcoords="offset points")
            axes.update_datalim([tip, (0, 0)])
    axes.margins(0.15)
    axes.autoscale_view()
    axes.set(aspect="equal", xlabel=axes_names[0], ylabel=axes_names[1])
    axes.grid()
    return finish(figure, alt)


@styled
def intervals(
    scores: Mapping[str, float],
    count: int,
    published: Mapping[str, float] | None = None,
    baselines: Mapping[str, float] | None = None,
) -> Picture:
    """Accuracies on `count` cases with their 95% intervals, and any published figures."""
    names = list({**scores, **(published or {})})
    figure = Figure(figsize=(5.6, 0.3 + 0.5 * len(names)))
    axes, described = figure.subplots(), []
    for row, name in enumerate(names):
        if name in scores:
            low, high = interval(scores[name], count)
            axes.plot([low, high], [row, row], color=BLUE, linewidth=2)
            _labelled_dot(
                axes, scores[name], row, "o", BLUE, "ours" if published else "", above=True
            )
            described.append(f"{name}: {scores[name]:.1f}, from {low:.1f} to {high:.1f}")
        if published and name in published:
            _labelled_dot(axes, published[name], row, "D", ORANGE, "published", above=False)
            described.append(f"{name}, as published: {published[name]}")
    axes.set_yticks(range(len(names)), [n if n in scores else f"{n} (not run)" for n in names])
    axes.tick_params(axis="y", length=0)
    axes.set(ylim=(len(names) - 0.4, -0.6), xlabel=f"right, of {count:,} (%), with 95% interval")
    axes.margins(x=0.08)
    axes.grid(axis="x")
    draw_baselines(axes, baselines, upright=True)
    if published or baselines:
        handles = dict(zip(*axes.get_legend_handles_labels()[::-1], strict=True))
        axes.legend(handles.values(), handles, loc="upper left", bbox_to_anchor=(1.01, 1))
    return finish(figure, "; ".join(described))


def _labelled_dot(
    axes: Axes,
    x: float,
    y: float,
    marker: str,
    colour: str,
    label: str,
    above: bool,
    form: str = "{:.1f}",
) -> None:
    axes.plot(x, y, marker, color=colour, label=label)
    place = 0, 6 if above else -13
    axes.annotate(form.format(x), (x, y), place, textcoords="offset points", ha="center", **VALUE)


@styled
def histograms(
    groups: Mapping[str, Sequence[float]], *, x: str, y: str, mark: tuple[str, float], alt: str
) -> Picture:
    """How each group's values are spread, with a named vertical line."""
    figure = Figure(figsize=(5.8, 2.8))
    axes = figure.subplots()
    axes.hist(list(groups.values()), bins=16, label=list(groups))
    axes.axvline(mark[1], color=GREY, linestyle="--", label=mark[0])
    axes.set(xlabel=x, ylabel=y)
    legend_beside(axes)
    return finish(figure, alt)


@styled
def scatter(
    groups: Mapping[str, tuple[Any, Any]],
    *,
    x: str,
    y: str,
    alt: str,
    names: Mapping[str, tuple[float, float]] | None = None,
) -> Picture:
    """Each group's (xs, ys) as dots. `names` writes a label beside a point."""
    figure = Figure(figsize=(5.4, 3.5))
    axes = figure.subplots()
    for index, (label, (xs, ys)) in enumerate(groups.items()):
        marker = MARKERS[index % len(MARKERS)]
        axes.plot(as_array(xs), as_array(ys), marker, label=label, markersize=4.5, alpha=0.7)
    for name, point in (names or {}).items():
        axes.annotate(name, point, (5, 3), textcoords="offset points", fontsize=8.5)
    axes.set(xlabel=x, ylabel=y)
    axes.margins(0.08)
    axes.grid()
    if len(groups) > 1:
        legend_beside(axes)
    return finish(figure, alt)


@styled
def seeds(
    runs: Mapping[str, Sequence[float]],
    *,
    x: str,
    form: str = "{:.1f}",
    baselines: Mapping[str, float] | None = None,
) -> Picture:
    """For each name, a dot for every run and a stroke at their mean."""
    figure = Figure(figsize=(5.6, 0.3 + 0.42 * len(runs)))
    axes, described = figure.subplots(), []
    for row, (name, scores) in enumerate(runs.items()):
        axes.plot(scores, [row] * len(scores), "o", color=BLUE, alpha=0.5, markersize=5)
        _labelled_dot(axes, mean := float(np.mean(scores)), row, "|", INK, "", True, form)
        figures = map(form.format, (mean, min(scores), max(scores)))
        described.append("{}: {}, from {} to {}".format(name, *figures))
    axes.set_yticks(range(len(runs)), list(runs))
    axes.tick_params(axis="y", length=0)
    axes.set(ylim=(len(runs) - 0.5, -0.8), xlabel=x)
    axes.margins(x=0.08)
    axes.grid(axis="x")
    draw_baselines(axes, baselines, upright=True)
    if baselines:
        legend_beside(axes)
    return finish(figure, f"{x}. {'; '.join(described)}.")


@styled
def differences(cases: Mapping[str, Any], *, x: str) -> Picture:
    """For each name, the mean of its cases with a 95% interval, beside a line at 0."""
    found = {name: mean_and_margin(as_array(values).tolist()) for name, values in cases.items()}
    figure = Figure(figsize=(5.6, 0.3 + 0.45 * len(found)))
    axes = figure.subplots()
    for row, (mean, margin) in enumerate(found.values()):
        axes.errorbar(mean, row, xerr=margin, fmt="o", color=BLUE, capsize=3, markersize=4)
        look: dict[str, Any] = {"textcoords": "offset points", "ha": "center", **VALUE}
        axes.annotate(f"{mean:z.3f} ± {margin:.3f}", (mean, row), (0, 6), **look)
    axes.axvline(0, color=GREY, linestyle="--", linewidth=1.2)
    axes.set_yticks(range(len(found)), list(found))
    axes.tick_params(axis="y", length=0)
    axes.set(ylim=(len(found) - 0.5, -0.7), xlabel=f"{x}, with 95% interval")
    axes.margins(x=0.15)
    listed = "; ".join(
        f"{name}: {mean:.3f} ± {margin:.3f}" for name, (mean, margin) in found.items()
    )
    return finish(figure, f"{x}. {listed}.")
