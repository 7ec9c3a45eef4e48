"""A summary for a pull request or a job page."""

import re
from collections.abc import Iterable, Sequence

from certify.evaluation.attack_model import Attack
from certify.evaluation.model import Report
from certify.proof.threat import LOCATIONS
from certify.report import text

_CLASSES_SHOWN = 100


def render_markdown(report: Report, attack: Attack | None, warning: str | None) -> str:
    classes = list(report.by_class.items())[:_CLASSES_SHOWN]
    groups = [(f"{group} (group)", rates) for group, rates in report.by_group.items()]
    blocks = [
        "## Patch certification",
        *([f"**{warning}**"] if warning else []),
        escape(report.claim.statement),
        "\n".join(f"- {escape(condition)}" for condition in report.claim.conditions),
        table(
            (
                "Patch location",
                "Certified recall",
                "Objects",
                "95% interval",
                "Largest patch (median, if any)",
            ),
            (
                (location, *figure, text.typical_patch(report, location))
                for location, figure in text.certified_rows(report).items()
            ),
        ),
        table(
            ("Clean images", "Plain", "Defended"),
            ((name, *map(_in_one_cell, pair)) for name, pair in text.clean_rows(report).items()),
        ),
        escape(f"{text.cost(report)} {text.accounting(report)}"),
        *map(escape, report.data.overlaps),
        *_guard_blocks(report),
        *(
            [
                "### Under attack",
                text.attack_verdict(attack),
                table(*text.attack_table(report, attack)),
            ]
            if attack
            else []
        ),
        "### Not claimed",
        "\n".join(f"- {escape(limit)}" for limit in report.claim.not_claimed),
        f"<details><summary>By class ({len(classes)} of {len(report.by_class)})</summary>",
        table(
            ("Class", *LOCATIONS),
            (
                (name, *(_in_one_cell(text.certified_figure(rates[at])) for at in LOCATIONS))
                for name, rates in groups + classes
            ),
        ),
        "</details>",
    ]
    return "\n\n".join(blocks) + "\n"


def _guard_blocks(report: Report) -> list[str]:
    if not (guard := report.guard):
        return []
    rows = ((at, *map(_in_one_cell, pair)) for at, pair in text.guard_rows(guard).items())
    return [
        "### Detected or alerted",
        guard.statement,
        table(("Patch location", "Guard alone", "Combined"), rows),
        text.false_alerts(guard, report.data.images),
    ]


def _in_one_cell(figure: text.Figure) -> str:
    details = ", ".join(filter(None, figure[1:]))
    return f"{figure.share} ({details})" if details else figure.share


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [
        headers,
        [":--", *["--:"] * (len(headers) - 1)],
        *([escape(cell) for cell in row] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def escape(plain: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]|~#!$]", r"\\\g<0>", text.printable(plain))
    escaped = escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # A word joiner keeps a name from becoming a mention or a link.
    return re.sub(r"@|:(?=//)|www(?=\.)", "\\g<0>&#8288;", escaped)
