"""`report.csv`: one row per object."""

import csv
import io
from collections.abc import Iterator
from functools import lru_cache

from certify.data.dataset import Value
from certify.evaluation.model import ObjectResult, Report
from certify.proof.threat import LOCATIONS
from certify.report.object_columns import attribute_keys
from certify.report.text import printable

_FLAGS = {True: "true", False: "false", None: ""}


def render_csv(report: Report) -> str:
    """Return the file's text. The objects' attributes are its last columns."""
    kinds = ("guard_alone", "combined") if report.guard else ()
    header = [
        *("image", "class", "x1", "y1", "x2", "y2", *LOCATIONS, "found_clean"),
        *(f"{kind}_{at}" for kind in (*kinds, "largest_patch") for at in LOCATIONS),
        *("id", "cause", "unsafe_sides"),
        *(f"margin_{at}" for at in LOCATIONS),
    ]
    keys = attribute_keys(report)
    header += [_as_text(f"attribute_{key}" if key in header else key) for key in keys]
    out = io.StringIO()
    csv.writer(out).writerows([header, *(_row(item, keys) for item in report.objects)])
    return out.getvalue()


def _row(item: ObjectResult, keys: list[str]) -> Iterator[object]:
    yield from (_as_text(item.image), _as_text(item.name))
    yield from (round(side, 3) for side in item.box)
    yield from (_FLAGS[item[at]] for at in LOCATIONS)
    yield _FLAGS[item.found_clean]
    for verdicts in (item.guard.alone, item.guard.combined) if item.guard else ():
        yield from (_FLAGS[verdicts[at]] for at in LOCATIONS)
    yield from (item.largest_patch[at] for at in LOCATIONS)
    yield from (_cell(item.id), item.cause, " ".join(item.unsafe_sides))
    yield from (item.margin[at] if item.margin else None for at in LOCATIONS)
    yield from (_cell(item.attributes.get(key)) for key in keys)


def _cell(value: Value | None) -> object:
    if isinstance(value, str):
        return _as_text(value)
    return _FLAGS[value] if isinstance(value, bool) else value


@lru_cache(maxsize=1024)
def _as_text(name: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    name = printable(name)
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
