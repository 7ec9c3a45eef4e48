"""A comparison as tables, as JSON, and as a page with examples."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from certify.data.dataset import Sample
from certify.evaluation.model import Report
from certify.evaluation.percentages import percent
from certify.files import write_whole
from certify.overwriting import STAMP, FileType, check_output
from certify.proof.threat import LOCATIONS
from certify.report import text
from certify.report.gallery import Card, make_card
from certify.report.html import render_page
from certify.report.tables import Table
from certify.report.terminal import say, show_table
from certify.report.text import Figure
from certify.review.comparable import counterparts
from certify.review.comparison import Change, ChangedObject, ComparedRun, Comparison
from certify.review.finished_run import folder_of, stored_record

JSON_FILE, PAGE_FILE = "compare.json", "compare.html"

_EXAMPLES = 6
_CLEAN_MEASURES = {
    "precision": "precision",
    "recall": "recall",
    "AP50": "ap50",
    "AP50:95": "ap50_95",
}
_ROWS_SHOWN, _ROWS_LISTED = 12, 500


def show_comparison(comparison: Comparison) -> None:
    """Print the comparison in the terminal."""
    for name, run in (("A", comparison.a), ("B", comparison.b)):
        say(f"{name}: {run.run} ({run.model}). {run.claim}")
    for setting, (in_a, in_b) in comparison.differences.items():
        say(f"  {setting}: {in_a} in A, {in_b} in B")
    for warning in comparison.warnings:
        say(warning, "yellow")
    say("")
    for table in _summary_tables(comparison):
        rows = ((label, *(_with_interval(cell) for cell in cells)) for label, cells in table.rows)
        show_table(table.title, table.headers, rows)
        say(table.note, "dim")
        say("")
    for table in _slice_tables(comparison):
        shown = table.rows[:_ROWS_SHOWN]
        rows = ((label, *(cell.counts or cell.share for cell in cells)) for label, cells in shown)
        part = f"; {len(shown)} of {len(table.rows)} rows" * (len(shown) < len(table.rows))
        show_table(
            f"Objects gained (+) and lost (-) by {table.headers[0]}{part}", table.headers, rows
        )


def _with_interval(cell: Figure) -> str:
    return f"{cell.share} ({cell.interval})" if cell.interval else cell.share


def _summary_tables(comparison: Comparison) -> list[Table]:
    """Return the tables of certified recall by location, and of the results without a patch."""
    overall = Table(
        "Certified recall",
        ("patch location", "A", "B", "gained", "lost", "B minus A, points"),
        [(at, _overall(comparison[at])) for at in LOCATIONS],
        f"Each 95% interval is paired, and resamples the {comparison.resampled} "
        f"({text.counted(comparison.samples, 'independent sample')}). "
        "If it includes 0, these data do not show which run is better.",
    )
    a, b = comparison.a, comparison.b
    times = [Figure(f"{run.seconds_per_frame * 1000:,.0f} ms") for run in (a, b)]
    slower = Figure(f"{(b.seconds_per_frame - a.seconds_per_frame) * 1000:+,.0f} ms")
    clean = Table(
        "The defended detector without a patch",
        ("measure", "A", "B", "B minus A"),
        [
            *((name, _clean(a, b, measure)) for name, measure in _CLEAN_MEASURES.items()),
            ("time per frame", [*times, slower]),
        ],
        "Times can be compared only if both runs had the same machine and load.",
    )
    return [overall, clean]


def _slice_tables(comparison: Comparison) -> list[Table]:
    """Return a table of differences for each attribute."""
    return [
        Table(
            f"B minus A by {key}, in points",
            (key, "objects", *LOCATIONS),
            [
                (value, [Figure(str(row.anywhere.total)), *(_sliced(row[at]) for at in LOCATIONS)])
                for value, row in values.items()
            ],
        )
        for key, values in comparison.by_attribute.items()
    ]


def write_comparison(
    out: Path, comparison: Comparison, runs: Sequence[Path], reports: Sequence[Report]
) -> None:
    """Write compare.json and compare.html into `out`.

    Raises:
        InputError: One of them would replace a file that `compare` did not write.
    """
    check_output(out / JSON_FILE, FileType.COMPARISON_JSON, *runs)
    check_output(out / PAGE_FILE, FileType.HTML, *runs)
    samples = _samples_to_show(runs)
    lost = [changed for changed in comparison.objects if changed.lost]
    gained = [changed for changed in comparison.objects if changed.gained]
    page = render_page(
        "compare.html",
        stamp=STAMP,
        comparison=comparison,
        summary=_summary_tables(comparison),
        slices=[
            (
                replace(table, rows=table.rows[:_ROWS_SHOWN]),
                replace(table, rows=table.rows[_ROWS_SHOWN:_ROWS_LISTED]),
            )
            for table in _slice_tables(comparison)
        ],
        examples={
            "Lost": _examples(lost, reports, samples),
            "Gained": _examples(gained, reports, samples),
        },
        listed=sorted(comparison.objects, key=lambda changed: not changed.lost)[:_ROWS_LISTED],
    )
    write_whole(out / PAGE_FILE, page)
    write_whole(out / JSON_FILE, comparison.model_dump_json(indent=1) + "\n")


def _samples_to_show(runs: Sequence[Path]) -> dict[str, Sample]:
    """Images stay out of the page if either run keeps them out of its report."""
    records = [record for run in runs if (record := stored_record(folder_of(run)))]
    if not all(record.pictures for record in records):
        return {}
    samples = (sample for record in records for sample in record.dataset.samples)
    return {sample.name: sample for sample in samples if Path(sample.path).is_file()}


def _examples(
    changed: list[ChangedObject], reports: Sequence[Report], samples: dict[str, Sample]
) -> list[tuple[Card, Card]]:
    """Choose the objects that changed at the most locations, one per image, the largest first."""

    def weight(item: ChangedObject) -> tuple[int, float]:
        x1, y1, x2, y2 = item.box
        return len(item.gained + item.lost), (x2 - x1) * (y2 - y1)

    by_image: dict[str, ChangedObject] = {}
    for item in sorted(changed, key=weight, reverse=True):
        by_image.setdefault(item.image, item)
    chosen = list(islice(by_image.values(), _EXAMPLES))
    images = {image.name: image for image in reports[0].images}
    a, b = (
        [
            make_card(item, images[item.image], samples.get(item.image), report)
            for item in counterparts(chosen, report)
        ]
        for report in reports
    )
    return list(zip(a, b, strict=True))


def _overall(change: Change) -> list[Figure]:
    recalls = [
        Figure(percent(hits / change.total if change.total else None), f"{hits}/{change.total}")
        for hits in (change.a, change.b)
    ]
    difference = _sliced(change)._replace(counts="")
    return [*recalls, Figure(str(change.gained)), Figure(str(change.lost)), difference]


def _sliced(change: Change) -> Figure:
    if change.difference is None:
        return Figure("n/a")
    low, high = (round(1000 * end, 9) for end in change.interval)
    interval = f"{math.floor(low) / 10:+.1f} to {math.ceil(high) / 10:+.1f}"  # rounded outward
    return Figure(f"{100 * change.difference:+.1f}", f"+{change.gained} -{change.lost}", interval)


def _clean(a: ComparedRun, b: ComparedRun, measure: str) -> list[Figure]:
    before, after = getattr(a.defended, measure), getattr(b.defended, measure)
    change = "n/a" if None in (before, after) else f"{100 * (after - before):+.1f} points"
    return [Figure(percent(before)), Figure(percent(after)), Figure(change)]
