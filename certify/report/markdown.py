"""A summary for a pull request or a job page."""

import re
from collections.abc import Iterable, Sequence

from certify.evaluation.attack_model import Attack
from certify.evaluation.model import Report
from certify.report import tables, text

_ROWS_SHOWN = 100


def render_markdown(report: Report, attack: Attack | None, warning: str | None) -> str:
    """Return the text of report.md. `warning` is shown first, in bold."""
    blocks = [
        "## Patch certification",
        *([f"**{warning}**"] if warning else []),
        escape(report.claim.statement),
        escape(text.coverage_headline(report)),
        "\n".join(f"- {escape(condition)}" for condition in report.claim.conditions),
        table(
            (
                "Patch location",
                "Certified recall",
                "Objects",
                "95% interval",
                "Largest certified square (median side)",
            ),
            (
                (location, *figure, text.typical_patch(report, location))
                for location, figure in text.certified_rows(report).items()
            ),
        ),
        escape(text.resampling(report)),
        table(
            ("Clean images", "Undefended", "Defended"),
            ((name, *map(str, pair)) for name, pair in text.clean_rows(report).items()),
        ),
        escape(f"{text.cost(report)} {text.accounting(report)}"),
        *map(escape, report.data.overlaps),
        *map(_titled, tables.coverage_tables(report)),
        *map(_titled, tables.slice_tables(report) + tables.track_tables(report)),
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
        "<details><summary>What would help</summary>",
        *map(_titled, tables.advice_tables(report)),
        "</details>",
        "<details><summary>By class</summary>",
        _titled(tables.certified_by("By class", "class", report.by_class)),
        "</details>",
    ]
    return "\n\n".join(blocks) + "\n"


def _guard_blocks(report: Report) -> list[str]:
    if not (guard := report.guard):
        return []
    rows = ((at, *map(str, pair)) for at, pair in text.guard_rows(guard).items())
    return [
        "### Detected or alerted",
        guard.statement,
        table(("Patch location", "Guard alone", "Combined"), rows),
        text.false_alerts(guard, report.data.images),
    ]


def _titled(figures: tables.Table) -> str:
    figures = figures.first(_ROWS_SHOWN)
    rows = ((label, *map(str, cells)) for label, cells in figures.rows)
    parts = f"### {escape(figures.title)}", table(figures.headers, rows), escape(figures.note)
    return "\n\n".join(filter(None, parts))


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table whose cells stay plain text."""
    lines = [
        [escape(header) for header in headers],
        [":--", *["--:"] * (len(headers) - 1)],
        *([escape(cell) for cell in row] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def escape(plain: str) -> str:
    """Return text that Markdown shows as it is."""
    escaped = re.sub(r"[\\`*_\[\]|~#!$]", r"\\\g<0>", text.printable(plain))
    escaped = escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # A word joiner keeps a name from becoming a mention or a link.
    return re.sub(r"@|:(?=//)|www(?=\.)", "\\g<0>&#8288;", escaped)
