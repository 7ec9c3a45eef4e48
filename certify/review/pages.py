"""Whether the pages and the spreadsheet in a run's folder still say what its report says."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

from certify.evaluation.attack_model import read_attack
from certify.evaluation.model import Report
from certify.files import read_text
from certify.report.checksums import GATE_PAGE, with_checksum, without_checksum
from certify.report.spreadsheet import render_csv
from certify.review.format_1_pages import wrong_figures

_TEXT_PAGES = ("report.html", "report.md")
_PLOTS = ("by-patch.svg", "by-coverage.svg")
_REMEDY = "`certify report` writes it again"


def page_faults(folder: Path, report: Report) -> Iterator[str]:
    """Yield one line for each page that was edited, or that belongs to another report.

    A page that is not there misleads nobody, so it is no fault.
    """
    names = (*_TEXT_PAGES, *_PLOTS, GATE_PAGE)
    for path in filter(Path.is_file, (folder / name for name in names)):
        page = read_text(path)
        if with_checksum(without_checksum(page), report) == page:
            continue
        if path.name == GATE_PAGE:
            yield f"{GATE_PAGE} was edited, or is about another report; run the gate again"
        elif report.format > 1 or without_checksum(page) != page:
            yield f"{path.name} was edited, or is from another report; {_REMEDY}"
        elif path.name in _TEXT_PAGES:
            for figure in wrong_figures(page, path.suffix, report, read_attack(folder, report)):
                yield f"{path.name} does not give {figure} as report.json does; {_REMEDY}"
    if (path := folder / "report.csv").is_file() and (fault := _csv_fault(read_text(path), report)):
        yield f"report.csv {fault}; {_REMEDY}"


def _csv_fault(stated: str, report: Report) -> str | None:
    """Compare by column name, because a later release may add columns."""
    expected = render_csv(report)
    if stated.splitlines() == expected.splitlines():
        return None
    try:
        found, wanted = (list(csv.DictReader(io.StringIO(text))) for text in (stated, expected))
    except csv.Error as error:
        return f"is not readable: {error}"
    if len(found) != len(wanted):
        return f"has {len(found)} rows, but report.json has {len(wanted)} objects"
    for line, (row, right) in enumerate(zip(found, wanted, strict=True), 2):
        for column, cell in row.items():
            if cell != right.get(column):
                return f"line {line} has {column} {cell!r}, not {right.get(column)!r}"
    return None
