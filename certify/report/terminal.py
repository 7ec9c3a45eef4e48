"""The report in a terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from certify.evaluation.attack_model import Attack
from certify.evaluation.model import Report
from certify.report import tables, text

COSTLY_POINTS = 3
_ROWS_SHOWN = 40


def say(message: object, style: str = "", error: bool = False) -> None:
    """Print text as it is: never as markup, and never broken in the middle of a path."""
    Console(stderr=error).print(Text(text.printable(message), style), soft_wrap=True)


def show_table(title: str, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table whose title, headers and cells stay plain text."""
    table = Table(
        box=box.SIMPLE_HEAD,
        title=Text(text.printable(title), "bold"),
        title_justify="left",
        min_width=min(len(title), 78),
    )
    for column, header in enumerate(headers):
        table.add_column(
            Text(text.printable(header)), justify="right" if column else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(text.printable(cell)) for cell in row))
    Console().print(table)


def show_attack(report: Report, attack: Attack) -> None:
    """Print the results of an attack."""
    show_table(
        f"Recall of the attacked objects, {text.threat(report)}", *text.attack_table(report, attack)
    )
    say(text.attack_verdict(attack))


def _show_figures(figures: tables.Table) -> None:
    figures = figures.first(_ROWS_SHOWN)
    rows = []
    for label, cells in figures.rows:
        rows.append([label, *(cell.share for cell in cells)])
        if any(cell.counts for cell in cells):  # on a line of their own, to fit 80 columns
            rows.append(["", *(cell.counts for cell in cells)])
    show_table(figures.title, figures.headers, rows)
    if figures.note:
        say(figures.note, "dim")
        say("")


def show_report(report: Report) -> None:
    """Print a report's main tables and its claim."""
    for line in (
        *report.data.notes,
        *report.data.overlaps,
        text.accounting(report),
        text.mapping(report),
        "",
    ):
        say(line)
    show_table(
        "Clean images",
        ("", "undefended", "", "defended", ""),
        (
            (name, *plain[:2], *defended[:2])
            for name, (plain, defended) in text.clean_rows(report).items()
        ),
    )
    show_table(
        f"Certified recall, {text.threat(report)}",
        ("patch location", "recall", "objects", "95% interval", "largest patch*"),
        (
            (location, *figure, text.typical_patch(report, location))
            for location, figure in text.certified_rows(report).items()
        ),
    )
    say(
        "* The side of the largest certified square: the median over the objects that have one.",
        "dim",
    )
    say(text.resampling(report), "dim")
    say("")
    for make in (tables.coverage_tables, tables.slice_tables, tables.track_tables):
        for figures in make(report):
            _show_figures(figures)
    if guard := report.guard:
        show_table(
            "Detected or alerted",
            ("patch location", "guard alone", "", "combined", ""),
            (
                (at, *alone[:2], *combined[:2])
                for at, (alone, combined) in text.guard_rows(guard).items()
            ),
        )
        for line in (text.false_alerts(guard, report.data.images), guard.statement, ""):
            say(line)
    say(report.claim.statement)
    say(text.coverage_headline(report))
    for condition in report.claim.conditions:
        say(f"- {condition}")
    loose = "" if report.config.threat.min_iou else "promises no tight box, and "
    say(f"The certificate {loose}says nothing about false boxes under attack.", "dim")
    if (points := text.precision_cost(report) or 0) > COSTLY_POINTS:
        say(
            f"The defence costs {points:.1f} points of precision. To fit its thresholds to this "
            "detector, run this on other images: certify tune MODEL DATA "
            f"--max-precision-loss {COSTLY_POINTS} --out tuned.yaml",
            "yellow",
        )
