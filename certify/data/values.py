"""Comparing and grouping the distinct values of one key. Numbers compare as numbers."""

import math
import operator
import re
import unicodedata
from itertools import pairwise

import numpy as np

from certify.data.attributes import listed
from certify.data.classes import classes_named
from certify.data.selectors import Quantity, Selector
from certify.errors import InputError
from detectors.boxes import Flags, Floats, Ints

MISSING = "(none)"
# With more distinct fractional values than this, groups are ranges.
_MOST_GROUPS = 12
ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_FLAG_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def accepted_values(selector: Selector, values: list[str]) -> Flags:
    """Return whether each value satisfies the selector. The first value must be MISSING.

    Raises:
        InputError: If the selector names a value that does not exist, or orders what is no number.
    """
    present = values[1:]
    if selector.operator in ORDERS:
        bound, compare = Quantity.parse(selector.values[0]), ORDERS[selector.operator]
        holds = []
        for value in present:
            quantity = _quantity(value)
            if bound is None or quantity is None or quantity.unit != bound.unit:
                raise InputError(
                    f"selector '{selector}': {selector.key} has the value {value!r}, which cannot "
                    f"be compared with {bound}. Its values are {describe_values(present)}"
                )
            holds.append(compare(quantity.number, bound.number))
        return np.array([False, *holds])
    # A value may itself contain a comma.
    whole = _equal(selector.key, ",".join(selector.values), present) if selector.values[1:] else []
    equal = set(whole)
    for wanted in () if whole else selector.values:
        if wanted == MISSING:
            equal.add(MISSING)
        elif found := _equal(selector.key, wanted, present):
            equal.update(found)
        elif not _is_comparable_number(wanted, present) or selector.key in ("class", "clip"):
            raise InputError(
                f"selector '{selector}': {selector.key} has no value {wanted!r}. "
                f"Its values are {describe_values(present)}"
            )
    accepted = np.array([(value in equal) == (selector.operator == "=") for value in values])
    accepted[0] &= selector.operator == "="
    return accepted


def _equal(key: str, wanted: str, values: list[str]) -> list[str]:
    if key == "class":
        # Class names are often typed by hand, so one set may have both `Person` and `person`.
        spellings = set(map(_spelling, classes_named(wanted, values)))
        return [value for value in values if _spelling(value) in spellings]
    if (quantity := _quantity(wanted)) is not None:
        return [value for value in values if _quantity(value) == quantity]
    return [
        value
        for value in values
        if _spelling(value) == _spelling(wanted) and _quantity(value) is None
    ]


def _spelling(value: str) -> str:
    """Ignore case and the kind of separator, but not its place: `1/11` is not `11/1`."""
    text = unicodedata.normalize("NFKC", value).casefold()
    return re.sub(r"[\s_-]+", " ", re.sub(r"\s*([,/])\s*", r"\1", text))


def _quantity(value: str) -> Quantity | None:
    return Quantity.parse(_FLAG_WORDS.get(value.lower(), value))


def _is_comparable_number(wanted: str, values: list[str]) -> bool:
    """A number that no object happens to have is not a spelling mistake."""
    units = {quantity.unit if quantity else None for quantity in map(_quantity, [wanted, *values])}
    return len(units) == 1 and None not in units


def _numbers(values: list[str]) -> Floats | None:
    """The values as numbers, if all are numbers without a unit."""
    plain = [q.number for value in values if (q := Quantity.parse(value)) and not q.unit]
    return np.array(plain) if values and len(plain) == len(values) else None


def _natural(value: str) -> tuple[float, str]:
    quantity = Quantity.parse(value)
    return quantity.number if quantity else math.inf, value


def describe_values(values: list[str]) -> str:
    """List the values for a message, or give their range if they are many numbers."""
    if len(values) > _MOST_GROUPS and (numbers := _numbers(values)) is not None:
        return f"from {numbers.min():g} to {numbers.max():g}"
    return listed(sorted(values, key=_natural), 20)


def group_values(values: list[str]) -> tuple[list[str], Ints]:
    """Return the names of the groups that these values form, and the group of each value."""
    numbers = _numbers(values)
    if numbers is not None and len(np.unique(numbers)) > _MOST_GROUPS and (numbers % 1).any():
        low, high = numbers.min(), numbers.max()
        scale = 10.0 ** math.floor(math.log10((high - low) / 5))
        step = next(
            scale * factor for factor in (1, 2.5, 5, 10) if scale * factor * 6 >= high - low
        )
        edges = step * np.arange(math.floor(low / step) + 1, math.ceil(high / step))
        return group_into_ranges(numbers, edges.round(12), "")
    # Selectors do not tell `Night` from `night`, so they are one group.
    spellings: dict[Quantity | str, int] = {}
    names: list[str] = []
    places = {}
    for value in sorted(values, key=_natural):
        places[value] = spellings.setdefault(_quantity(value) or _spelling(value), len(spellings))
        if len(names) < len(spellings):
            names.append(value)
    return names, np.array([places[value] for value in values], np.int64)


def group_into_ranges(numbers: Floats, edges: Floats, unit: str) -> tuple[list[str], Ints]:
    """Return the names of the ranges that the edges bound, and the range of each number."""
    marks = [str(Quantity(edge, unit)) for edge in edges.tolist()]
    between = [f"{low} to <{high}" for low, high in pairwise(marks)]
    return [f"<{marks[0]}", *between, f">={marks[-1]}"], np.searchsorted(edges, numbers, "right")
