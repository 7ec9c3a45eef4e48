"""The syntax of selectors, such as `height>=100px`. `scope.py` evaluates them."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from pydantic import AfterValidator

from certify.data.attributes import SIZE_KEYS, folded
from certify.errors import InputError

_SELECTOR = re.compile(r"([^=!<>]+)(!=|<=|>=|==|=|<|>)([^=].*)", re.DOTALL)
_QUANTITY = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?)\s*(px|%|)", re.IGNORECASE)
_SYMBOLS = str.maketrans({"≥": ">=", "≤": "<=", "≠": "!="})


class Quantity(NamedTuple):
    """A number and its unit, which is "px", "%" or empty."""

    number: float
    unit: str

    @staticmethod
    def parse(text: str) -> "Quantity | None":
        """Read text such as `0.5` or `10 %`. Return None if it is not a number."""
        match = _QUANTITY.fullmatch(text)
        return Quantity(float(match[1]), match[2].lower()) if match else None

    def __str__(self) -> str:
        return f"{self.number:.15g}{self.unit}"


@dataclass(frozen=True)
class Selector:
    """One condition on an object. `str(selector)` is its canonical text.

    Attributes:
        key: `class`, `height`, `width`, `area`, `clip` or the name of an attribute.
        operator: One of `=`, `!=`, `<`, `<=`, `>` and `>=`.
        values: What the key is compared with. Only `=` and `!=` take more than one value.
    """

    key: str
    operator: str
    values: tuple[str, ...]

    @staticmethod
    def parse(text: str) -> "Selector":
        """Read `KEY OP VALUE`.

        Raises:
            InputError: If the text is not a selector, or if a number or its unit is wrong.
        """
        match = _SELECTOR.fullmatch(unicodedata.normalize("NFC", text).translate(_SYMBOLS).strip())
        if not match or text.count("=>") or text.count("=<") or text.count("<>"):
            raise InputError(
                f"{text!r} is not a selector. Write KEY OP VALUE, where OP is =, !=, <, <=, > or "
                '>=. Put it in quotes, as in "height>=100px" or "timeofday=night,dawn/dusk"'
            )
        key, operator = " ".join(match[1].split()), match[2].replace("==", "=")
        values = tuple(" ".join(value.split()).strip("\"'") for value in match[3].split(","))
        if not all(values):
            raise InputError(f"selector {text!r}: a value is empty")
        if folded(key) in ("class", *SIZE_KEYS):
            key = folded(key)
        if operator not in ("=", "!="):
            if key == "class":
                raise InputError(f"selector {text!r}: compare class with = or !=")
            if len(values) > 1:
                raise InputError(
                    f"selector {text!r}: {operator} takes one number. Write decimals with a "
                    "point, and give each condition as a selector of its own"
                )
            if key not in SIZE_KEYS:
                if (bound := Quantity.parse(values[0])) is None:
                    raise InputError(f"selector {text!r}: {operator} needs a plain number")
                values = (str(bound),)
        if key in SIZE_KEYS:
            values = tuple(str(_size(value, key, text)) for value in values)
        return Selector(key, operator, values)

    def __str__(self) -> str:
        return f"{self.key}{self.operator}{','.join(self.values)}"


# A selector in a config or a policy. It is checked on reading and kept as its canonical text.
SelectorText = Annotated[str, AfterValidator(lambda text: str(Selector.parse(text)))]


def parse_scope(texts: str | Iterable[str] | None) -> tuple[Selector, ...]:
    """Read selectors that must all hold, and drop repeated ones.

    Raises:
        InputError: If one of the texts is not a selector.
    """
    return tuple(
        dict.fromkeys(map(Selector.parse, [texts] if isinstance(texts, str) else texts or ()))
    )


def _size(value: str, key: str, selector: str) -> Quantity:
    size = Quantity.parse(value)
    # A bare 0.1 could be meant as a fraction of the image, so it needs a unit.
    if size is None or size.number < 0 or (not size.unit and 0 < size.number <= 1):
        raise InputError(
            f"selector {selector!r}: give {key} in px (pixels of the original image) or in % "
            "(of the image), such as 100px or 10%"
        )
    return Quantity(size.number, size.unit or "px")
