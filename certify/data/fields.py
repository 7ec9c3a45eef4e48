"""Reading the values in label files. A bad one raises ValueError, and the caller names the file."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from certify.data.attributes import valid_text
from certify.data.dataset import Box
from certify.errors import InputError
from certify.files import read_text

_Row = TypeVar("_Row")
_NOT_SET = ("0", "none", "", "false", "unspecified")


def read_lines(path: Path) -> list[str]:
    """Read the lines that are not blank, without surrounding white space."""
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


def read_rows(path: Path, parse: Callable[[str], _Row]) -> list[_Row]:
    """Parse each line that is not blank. A ValueError becomes an InputError that names the line."""
    rows = []
    for line, row in enumerate(read_text(path).splitlines(), 1):
        try:
            if row and not row.isspace():
                rows.append(parse(row))
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}") from error
    return rows


def number(value: Any, what: str) -> float:
    """Read a finite number, which may be written as text. `what` names it in the error."""
    try:
        parsed = float(value)
    except (TypeError, ValueError, OverflowError):
        parsed = math.nan
    if not math.isfinite(parsed):
        shown = "missing" if value is None else f"{str(value)[:40]!r}, not a number"
        raise ValueError(f"{what} is {shown}")
    return parsed


def numbers(values: Sequence[Any], what: str) -> list[float]:
    """Read several finite numbers, faster than one call of `number` for each."""
    try:
        parsed = list(map(float, values))
        if math.isfinite(sum(parsed)):
            return parsed
    except (TypeError, ValueError, OverflowError):
        pass
    return [number(value, what) for value in values]


def whole_number(value: Any, what: str) -> int:
    """Read an integer, which may be written as `3.0`."""
    if not (parsed := number(value, what)).is_integer():
        raise ValueError(f"{what} is {parsed:g}, not a whole number")
    return int(parsed)


def size(width: Any, height: Any) -> tuple[float, float]:
    """Read the stated size of an image. A side that is missing, blank or `None` is 0."""
    width, height = (
        side.strip().removeprefix("None") if isinstance(side, str) else side
        for side in (width, height)
    )
    return number(width or 0, "the image's width"), number(height or 0, "the image's height")


def flag(value: object, what: str) -> bool:
    """Read a flag that is written as a number or as true or false. A missing one is False."""
    if not value or (word := str(value).strip().lower()) in _NOT_SET:
        return False
    return word == "true" or number(value, what) != 0


def text(value: object, what: str) -> str:
    """Read a name or an id, which may be written as a number."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str | int | float) or not (found := valid_text(str(value))):
        raise ValueError(f"{what} is missing")
    return found


def identifier(value: object) -> int | str | None:
    """Read an annotation's id, keeping a number as a number."""
    if isinstance(value, str):
        return value.encode().decode()
    return value if type(value) is int else None


def record(value: object, what: str) -> dict[str, Any]:
    """Read a JSON object. A missing one is empty."""
    if isinstance(value, dict):
        return value
    if value:
        raise ValueError(f"{what} must be an object with keys and values")
    return {}


def records(value: object, what: str) -> list[dict[str, Any]]:
    """Read a JSON list of objects. A missing one is empty."""
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(row, dict) for row in value):
        raise ValueError(f"{what} must be a list of objects")
    return value


def points(value: object, what: str) -> list[float]:
    """Read a JSON list of `[x, y]` pairs as `x, y, x, y, ...`."""
    if not isinstance(value, list) or not all(isinstance(p, list) and len(p) == 2 for p in value):
        raise ValueError(f"{what} must be a list of [x, y] pairs")
    return numbers([side for pair in value for side in pair], f"a coordinate in {what}")


def enclosing(coordinates: Sequence[float]) -> Box:
    """Return the bounding box of the points `x, y, x, y, ...`."""
    if len(coordinates) < 4 or len(coordinates) % 2:
        raise ValueError("a shape needs two or more points, each with an x and a y")
    xs, ys = coordinates[::2], coordinates[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def rotated(box: Box, degrees: float) -> Box:
    """Return the bounding box of a box that is rotated about its centre."""
    x1, y1, x2, y2 = box
    if not degrees or x2 < x1 or y2 < y1:
        return box
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    x, y, half_width, half_height = (x1 + x2) / 2, (y1 + y2) / 2, (x2 - x1) / 2, (y2 - y1) / 2
    reach_x, reach_y = half_width * cos + half_height * sin, half_width * sin + half_height * cos
    return x - reach_x, y - reach_y, x + reach_x, y + reach_y
