"""The data behind the page's table of all objects."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from typing import TypedDict

from certify.data.attributes import as_text
from certify.data.dataset import Value
from certify.evaluation.model import ObjectResult, Report
from certify.proof.threat import LOCATIONS
from certify.report import text

_VERDICTS = {True: "yes", False: "no", None: "n/a"}


class Column(TypedDict):
    """A column as JSON: its distinct values in sorted order, and the index of each row's value."""

    name: str
    values: list[str]
    rows: list[int]


def attribute_keys(report: Report) -> list[str]:
    """Return the names of the objects' attributes, the most common one first."""
    keys = Counter(key for item in report.objects for key in item.attributes)
    return [key for key, _ in keys.most_common()]


def object_columns(report: Report) -> list[Column]:
    """Return the columns of the table, each with one row per object."""
    objects = report.objects

    def column(name: str, value: Callable[[ObjectResult], Value | None]) -> Column:
        return _column(name, map(value, objects))

    return [
        column("image", lambda item: item.image),
        column("class", lambda item: item.name),
        column("height", lambda item: round(item.box[3] - item.box[1])),
        *(_column(at, (_VERDICTS[item[at]] for item in objects)) for at in LOCATIONS),
        column("cause", lambda item: item.cause and text.CAUSES.get(item.cause, item.cause)),
        *(
            _column(key, (item.attributes.get(key) for item in objects))
            for key in attribute_keys(report)
        ),
        column("largest patch", lambda item: item.largest_patch.anywhere),
        column("score margin", _least_margin),
        column("id", lambda item: item.id),
        column("x", lambda item: round(item.box[0])),
        column("y", lambda item: round(item.box[1])),
        column("width", lambda item: round(item.box[2] - item.box[0])),
        column("unsafe sides", text.unsafe_sides),
    ]


def _least_margin(item: ObjectResult) -> float | None:
    """The margin of the object's weakest certificate, rounded down."""
    margins = [margin for _, margin in item.margin or () if margin is not None]
    return math.floor(min(margins) * 1000) / 1000 if margins else None


def _column(name: str, values: Iterable[Value | None]) -> Column:
    cells = ["" if value is None else value for value in values]
    # Numbers first, in their own order, and then text.
    distinct = sorted(set(cells), key=lambda cell: (isinstance(cell, str), cell))
    index = {cell: place for place, cell in enumerate(distinct)}
    return Column(
        name=text.printable(name),
        values=[text.printable(as_text(cell)) for cell in distinct],
        rows=[index[cell] for cell in cells],
    )
