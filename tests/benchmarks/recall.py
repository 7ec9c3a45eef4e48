"""Certified recall against the published method, at equal precision.

python -m tests.benchmarks.recall --set TITLE PUBLISHED_RUN NAME=RUN... [--set ...] [--plot F.svg]

Each run is a folder that `certify run` wrote, and those of one set are on the same images. A run's
two thresholds are moved together, which gives its recall at every precision from stored evidence.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from certify.evidence.store import open_evidence
from certify.report.plots import to_svg
from certify.training.tuning.trials import THRESHOLDS, Trials

LOCATIONS = ("far", "close", "over")
HIGHER_COVERAGE = (0.5, 0.5, 0.2)
MOST_LOSS = 8


@dataclass
class Curve:
    """Rows of (loss of precision, then the columns of `figures`), and the run's own row."""

    rows: np.ndarray
    own: np.ndarray

    def at(self, loss):
        """Interpolated. Precision is not quite monotonic, so the worst loss so far counts."""
        losses = np.maximum.accumulate(self.rows[:, 0])
        return np.array([np.interp(loss, losses, column) for column in self.rows.T])


def figures(trials, trial):
    """Recall at overlap, at the higher coverages, and without witnesses that fit a neighbour."""
    higher = [trials.recall(trial, share)[at] for at, share in enumerate(HIGHER_COVERAGE)]
    recalls = [*trial.recall[:3], *higher, *trials.strict_recall(trial, 0)[:3]]
    return np.array([trial.loss, *(100 * np.array(recalls))])


def curve_of(run):
    with open_evidence(Path(run)) as evidence:
        record = evidence.record()
        defense = record.config.defense
        trials = Trials(evidence, record, defense)
    gap, rows = defense.edge_threshold - defense.inner_threshold, []
    for edge in THRESHOLDS:
        rows.append(figures(trials, trials.at(min(max(edge - gap, 0.1), 1), edge)))
        if rows[-1][0] > MOST_LOSS:
            break
    own = trials.at(defense.inner_threshold, defense.edge_threshold)
    return Curve(np.array(rows), figures(trials, own))


def show(name, row, published):
    def cells(values, form):
        return " / ".join(form.format(value) for value in values)

    print(
        f"  {name}: loses {row[0]:.1f} points; recall {cells(row[1:4], '{:.1f}')}; "
        f"ratio {cells(row[1:4] / published[1:4], '{:.2f}')}; "
        f"at higher coverage {cells(row[4:7], '{:.1f}')}; "
        f"needs a neighbour's witness {cells(100 - 100 * row[7:] / row[1:4], '{:.0f}%')}; "
        f"ratio without those {cells(row[7:] / published[7:], '{:.2f}')}",
        flush=True,
    )


def plot(sets):
    figure = Figure(figsize=(9, 2.4 * len(sets) + 0.3), layout="constrained")
    grid = figure.subplots(len(sets), len(LOCATIONS), squeeze=False, sharex=True)
    for row, (title, curves) in zip(grid, sets.items(), strict=True):
        for column, (axes, location) in enumerate(zip(row, LOCATIONS, strict=True), 1):
            for (name, curve), dash in zip(curves.items(), (":", "--", "-", "-."), strict=False):
                losses = np.maximum.accumulate(curve.rows[:, 0])
                (line,) = axes.plot(losses, curve.rows[:, column], dash, label=name)
                axes.plot(curve.own[0], curve.own[column], "o", color=line.get_color())
            axes.set(title=f"{title}: {location}", xlim=(0, MOST_LOSS), ylim=(0, None))
            axes.spines[["top", "right"]].set_visible(False)
    grid[0, 0].legend(frameon=False)
    figure.supxlabel("Precision lost on clean images, percentage points")
    figure.supylabel("Certified recall, %")
    return to_svg(figure)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", nargs="+", action="append", required=True)
    parser.add_argument("--plot", type=Path)
    given, sets = parser.parse_args(), {}
    for title, published_run, *others in given.set:
        runs = {"objectseeker": published_run} | dict(run.split("=", 1) for run in others)
        sets[title] = curves = {name: curve_of(run) for name, run in runs.items()}
        published = curves["objectseeker"].own
        print(title)
        for name, curve in curves.items():
            show(name, curve.own, published)
            if name != "objectseeker":
                show("  at equal precision", curve.at(published[0]), published)
    if given.plot:
        given.plot.write_text(plot(sets))


if __name__ == "__main__":
    main()
