"""One CSV row an object."""

import csv
import io

from certify.evaluation.model import Report
from certify.proof.threat import LOCATIONS
from certify.report.text import printable

_CELL = {True: "true", False: "false", None: ""}


def render_csv(report: Report) -> str:
    out = io.StringIO()
    writer = csv.writer(out)
    guarded = [
        f"{kind}_{at}" for kind in ("guard_alone", "combined") for at in LOCATIONS if report.guard
    ]
    writer.writerow(
        [
            "image",
            "class",
            "x1",
            "y1",
            "x2",
            "y2",
            *LOCATIONS,
            "found_clean",
            *guarded,
            *(f"largest_patch_{at}" for at in LOCATIONS),
        ]
    )
    for item in report.objects:
        verdicts = [*(item[location] for location in LOCATIONS), item.found_clean]
        if item.guard:
            verdicts += [
                kind[at] for kind in (item.guard.alone, item.guard.combined) for at in LOCATIONS
            ]
        box = [round(side, 3) for side in item.box]
        writer.writerow(
            [
                _as_text(item.image),
                _as_text(item.name),
                *box,
                *(_CELL[v] for v in verdicts),
                *(item.largest_patch[at] for at in LOCATIONS),
            ]
        )
    return out.getvalue()


def _as_text(name: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    name = printable(name)
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
