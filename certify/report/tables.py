"""The tables that the terminal, the Markdown summary and the HTML page all show."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import TypeVar

from certify.evaluation.model import ByLocation, Certified, Reach, Report, ThresholdTrial
from certify.evaluation.percentages import percent, rounded_down
from certify.evaluation.reach import FEWEST_OBJECTS
from certify.proof.threat import LOCATIONS
from certify.report import text
from certify.report.text import Figure

Value = TypeVar("Value")


@dataclass(frozen=True)
class Table:
    """A table of figures.

    Attributes:
        title: Its heading.
        headers: The name of each column, starting with that of the rows' labels.
        rows: Each row's label and cells.
        note: What a reader must know to read it correctly.
    """

    title: str
    headers: Sequence[str]
    rows: Sequence[tuple[str, Sequence[Figure]]]
    note: str = ""

    def first(self, count: int) -> "Table":
        """Return at most `count` rows, with a note if some are left out."""
        if len(self.rows) <= count:
            return self
        note = f"{self.note} These are {count} of {len(self.rows)} rows; report.json has all."
        return replace(self, rows=list(islice(self.rows, count)), note=note.strip())


def certified_by(
    title: str, heading: str, rates: Mapping[str, ByLocation[Certified]], note: str = ""
) -> Table:
    """Make a table of certified recall, with one row for each slice of the objects."""
    return _by_location(title, heading, rates, text.certified_figure, note)


def coverage_tables(report: Report) -> list[Table]:
    """Certified recall when the output box must cover more of the object, or be its own."""
    rates = {
        "any overlap" if least == "0%" else f"more than {least}": rates
        for least, rates in report.at_coverage.items()
    }
    title = "Certified recall by how much of the object a box must cover"
    tables = [certified_by(title, "coverage", rates)] if rates else []
    if own := report.without_neighbours:
        note = (
            "In a crowd, the box of one object can also certify its neighbour. The second row "
            "leaves out each witness that fits another labelled object better."
        )
        rates = {"any box": report.certified, "the object's own box": own}
        tables.append(certified_by("Certified recall by whose box proves it", "box", rates, note))
    return tables


def slice_tables(report: Report) -> list[Table]:
    """One table for each key given to `--by`, and one for the class groups."""
    tables = [certified_by(f"By {key}", key, rates) for key, rates in report.by_attribute.items()]
    if report.by_group:
        tables.append(certified_by("By class group", "group", report.by_group))
    return tables


def track_tables(report: Report) -> list[Table]:
    """The summary of the tracks, if the labels have any."""
    if not (tracks := report.tracks):
        return []
    rates = {
        "every frame" if window == "1" else f"1 of every {window} frames": rates
        for window, rates in tracks.certified_every.items()
    }
    note = (
        "The patch may move and change in every frame. Only frames in which the object is counted "
        "are included. A track with fewer frames than the row names needs one certified frame."
    )
    table = certified_by("Tracks", "certified in at least", rates, note)
    gaps = [Figure(text.counted(tracks.longest_gap[at], "frame")) for at in LOCATIONS]
    return [replace(table, rows=[*table.rows, ("longest uncertified gap", gaps)])]


def advice_tables(report: Report) -> list[Table]:
    """What would help: a smaller patch, larger objects and other thresholds."""
    if not (advice := report.advice):
        return []
    tables = [
        _by_location(
            "The largest square patch at which a floor would be met",
            "certified recall",
            advice.floors,
            _largest_patch,
            "A floor is the lowest certified recall that you accept. Each cell gives the side of "
            "the patch in pixels, and its share of the image.",
        ),
        _by_location(
            f"The least object height at which a floor would be met, {text.threat(report)}",
            "certified recall",
            advice.floors,
            lambda reach: Figure(_pixels(reach.least_height)),
            f"Only heights that {FEWEST_OBJECTS} or more objects reach are listed. They were "
            'chosen on these images, so confirm one on others, with --only "height>=Npx".',
        ),
    ]
    if trials := advice.thresholds:
        note = (
            f"Measured on {text.counted(trials[0].images, 'image')}. The inner threshold is for "
            "boxes that are clear of their view's cut, and the edge threshold is for the others. "
            "Precision is compared with the undefended detector. The tune command searches this "
            "trade-off in full."
        )
        rows = [_threshold_row(trial, report) for trial in trials]
        headers = ("inner, edge", "precision", *LOCATIONS)
        tables.append(Table("What other admission thresholds would give", headers, rows, note))
    return tables


def _by_location(
    title: str,
    heading: str,
    values: Mapping[str, ByLocation[Value]],
    cell: Callable[[Value], Figure],
    note: str,
) -> Table:
    rows = [(name, [cell(row[at]) for at in LOCATIONS]) for name, row in values.items()]
    return Table(title, (heading, *LOCATIONS), rows, note)


def _pixels(length: int | None) -> str:
    return "none" if length is None else f"{length} px"


def _largest_patch(reach: Reach) -> Figure:
    share = reach.largest_share
    return Figure(_pixels(reach.largest_patch), rounded_down(share) if share else "")


def _threshold_row(trial: ThresholdTrial, report: Report) -> tuple[str, list[Figure]]:
    label = f"{trial.inner_threshold:g}, {trial.edge_threshold:g}"
    if trial.inner_threshold == report.config.defense.inner_threshold:
        label += " (now)"
    plain, defended = trial.plain_precision, trial.defended_precision
    change = (
        "n/a" if plain is None or defended is None else f"{100 * (defended - plain):+.1f} points"
    )
    return label, [Figure(change), *(Figure(percent(trial.recall[at])) for at in LOCATIONS)]
