"""Certified recall against patch size and required coverage, as SVG."""

import io
from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from certify.evaluation.model import Report
from certify.overwriting import STAMP
from certify.proof.threat import LOCATIONS
from certify.training.tuning.search import Tuned

Points = Mapping[float, Sequence[float | None]]  # recall by location, at each x

# Told apart by marker and dash too, for grey print and colour-blind readers.
_STYLES = {
    "far": ("#0072b2", "o", "-"),
    "close": ("#009e73", "s", "-"),
    "over": ("#d55e00", "^", "-"),
    "anywhere": ("#222222", "x", ":"),
}


def patch_plot(report: Report) -> str:
    """Plot certified recall against the size of the patch."""
    points = {
        100 * point.share: [point.recall[at] for at in LOCATIONS] for point in report.by_patch
    }
    return _plot(points, "Square patch, % of the image's area", "log")


def coverage_plot(report: Report) -> str:
    """Plot certified recall against the share of the object that a box must cover."""
    points = {100 * p.min_coverage: [p.recall[at] for at in LOCATIONS] for p in report.by_coverage}
    return _plot(points, "Required coverage, % of the object", "linear")


def trade_off_plot(tuned: Tuned) -> str:
    """Plot the certified recall that tuning reaches against the precision that it gives up."""
    best, single = (
        {loss: pair[side].recall.tolist() for loss, pair in tuned.trade_off.items()}
        for side in (0, 1)
    )
    return _plot(best, "Precision given up, points (faint: one threshold)", "linear", faint=single)


def _plot(points: Points, label: str, scale: str, faint: Points | None = None) -> str:
    figure = Figure(figsize=(4.6, 3.2))
    figure.subplots_adjust(left=0.13, right=0.97, bottom=0.16, top=0.88)
    axes = figure.subplots()
    xs = list(points)
    for column, location in enumerate(LOCATIONS):
        colour, marker, dash = _STYLES[location]
        ys = 100 * np.array([recalls[column] for recalls in points.values()], float)
        axes.plot(
            xs, ys, dash, color=colour, marker=marker, markersize=4.5, label=location, clip_on=False
        )
        if faint:
            axes.plot(
                xs,
                [100 * (recalls[column] or 0) for recalls in faint.values()],
                dash,
                color=colour,
                alpha=0.3,
            )
    axes.set_xscale(scale)
    axes.set_xticks(xs, [f"{x:g}" for x in xs])
    axes.minorticks_off()
    axes.set(
        xlabel=label, ylabel="Certified recall, %", ylim=(0, min(max(axes.get_ylim()[1], 5), 100))
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e2e5e9")
    axes.legend(
        ncols=4,
        frameon=False,
        loc="lower center",
        bbox_to_anchor=(0.47, 1.02),
        columnspacing=1,
        handletextpad=0.4,
    )
    return to_svg(figure)


def to_svg(figure: Figure) -> str:
    """Return the figure as SVG text that is the same every time."""
    out = io.StringIO()
    with matplotlib.rc_context({"svg.hashsalt": "patchcert"}):
        figure.savefig(out, format="svg", metadata={"Date": None, "Creator": STAMP})
    return out.getvalue()
