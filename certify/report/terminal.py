"""The report in a terminal."""

import shlex
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from certify.evaluation.attack_model import Attack
from certify.evaluation.model import Report
from certify.proof.threat import LOCATIONS
from certify.report import text

COSTLY_POINTS = 3


def say(message: object, style: str = "", error: bool = False) -> None:
    """Print text as it is: never as markup, and never broken in the middle of a path."""
    Console(stderr=error).print(Text(text.printable(message), style), soft_wrap=True)


def show_table(title: str, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(
        box=box.SIMPLE_HEAD,
        title=Text(text.printable(title), "bold"),
        title_justify="left",
        min_width=min(len(title), 78),
    )
    for column, header in enumerate(headers):
        table.add_column(header, justify="right" if column else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(text.printable(cell)) for cell in row))
    Console().print(table)


def show_attack(report: Report, attack: Attack) -> None:
    show_table(
        f"Recall of the attacked objects, {text.threat(report)}", *text.attack_table(report, attack)
    )
    say(text.attack_verdict(attack))


def show_report(report: Report) -> None:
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
        ("", "plain", "", "defended", ""),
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
    say("* the median side, over the objects that are certified against any patch", "dim")
    say("")
    if report.by_group:
        rows = (
            (group, *(text.percent(rates[at].recall) for at in LOCATIONS))
            for group, rates in report.by_group.items()
        )
        show_table("By class group", ("group", *LOCATIONS), rows)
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
    for condition in report.claim.conditions:
        say(f"- {condition}")
    loose = "" if report.config.threat.min_iou else " promises a covering box, not a tight one, and"
    say(
        "This holds for the defended detector's unfiltered output on the "
        f"recorded runtime. It{loose} "
        "says nothing of false boxes under attack.",
        "dim",
    )
    if (points := text.precision_cost(report) or 0) > COSTLY_POINTS:
        command = shlex.join(["certify", "tune", "MODEL", "DATA"])
        say(
            f"The defence costs {points:.1f} points of precision. Fit its "
            "thresholds to this detector, "
            f"on other images: {command} --max-precision-loss {COSTLY_POINTS} --out tuned.yaml",
            "yellow",
        )
