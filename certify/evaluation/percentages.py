"""Writing shares as percentages, without rounding in the reader's favour."""

import math
from decimal import ROUND_DOWN, Context


def percent(share: float | None) -> str:
    """Return a share such as `39.6%`. Only all reads as 100%, and only none as 0%."""
    if share is None:
        return "n/a"
    if 0 < share < 0.0005:
        return "<0.1%"
    return f"{min(share, 0.999) if share < 1 else share:.1%}"


def lower_bound(share: float) -> str:
    """Return the lower end of an interval, rounded down."""
    return f"{math.floor(round(share * 1000, 9)) / 1000:.1%}"


def upper_bound(share: float) -> str:
    """Return the upper end of an interval, rounded up."""
    return f"{math.ceil(round(share * 1000, 9)) / 1000:.1%}"


def rounded_down(share: float) -> str:
    """Return a patch's share of the image to two digits, such as `0.047%`, and never larger."""
    digits = Context(prec=2, rounding=ROUND_DOWN).create_decimal(f"{100 * share:.10f}")
    return f"{digits.normalize():f}%"
