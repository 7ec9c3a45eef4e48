"""Certified recall against patch size and required coverage, as SVG."""

import io
from collections.abc import Sequence

import matplotlib
from matplotlib.figure import Figure

from certify.proof.threat import LOCATIONS
from certify.report.model import ByLocation, Report

# Told apart by marker and dash too, for grey print and colour-blind readers.
_STYLES = {
    "far": ("#0072b2", "o", "-"),
    "close": ("#009e73", "s", "-"),
    "over": ("#d55e00", "^", "-"),
    "anywhere": ("#222222", "x", ":"),
}


def patch_plot(report: Report) -> str:
    points = [(100 * point.share, point.recall) for point in report.by_patch]
    return _plot(points, "Square patch, % of the image's area", "log")


def coverage_plot(report: Report) -> str:
    points = [(100 * point.min_coverage, point.recall) for point in report.by_coverage]
    return _plot(points, "Required coverage, % of the object", "linear")


def _plot(points: Sequence[tuple[float, ByLocation[float | None]]], label: str, scale: str) -> str:
    figure = Figure(figsize=(4.6, 3.2))
    figure.subplots_adjust(left=0.13, right=0.97, bottom=0.16, top=0.88)
    axes = figure.subplots()
    xs = [x for x, _ in points]
    for location in LOCATIONS:
        colour, marker, dash = _STYLES[location]
        shares = [recall[location] for _, recall in points]
        ys = [float("nan") if share is None else 100 * share for share in shares]
        axes.plot(
            xs, ys, dash, color=colour, marker=marker, markersize=4.5, label=location, clip_on=False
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
    out = io.StringIO()
    with matplotlib.rc_context({"svg.hashsalt": "patchcert"}):
        figure.savefig(out, format="svg", metadata={"Date": None, "Creator": None})
    return out.getvalue()
