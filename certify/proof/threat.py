"""The threat model: one rectangular patch of any content, at any position."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, get_args

Location = Literal["far", "close", "over", "anywhere"]
LOCATIONS: tuple[Location, ...] = get_args(Location)

_SHARE = re.compile(r"(\d{1,9}(?:\.\d{0,12})?|\.\d{1,12})\s*%")
_PIXELS = re.compile(r"(\d{1,9})\s*(?:[x\u00d7]\s*(\d{1,9})\s*)?px")


@dataclass(frozen=True)
class SharePatch:
    """A square that covers a share of each image's area."""

    share: Fraction

    def size(self, width: int, height: int) -> tuple[int, int]:
        # In integers, because a float square root can round the side down.
        side = math.isqrt(math.ceil(self.share * width * height) - 1) + 1
        return side, side

    def __str__(self) -> str:
        return f"{float(self.share * 100):.12f}".rstrip("0").rstrip(".") + "%"


@dataclass(frozen=True)
class PixelPatch:
    """A rectangle in pixels of the original image."""

    width: int
    height: int

    def size(self, width: int, height: int) -> tuple[int, int]:
        return self.width, self.height

    def __str__(self) -> str:
        return f"{self.width}px" if self.width == self.height else f"{self.width}x{self.height}px"


Patch = SharePatch | PixelPatch


def parse_patch(text: str) -> Patch:
    """Read `1%`, `32px` or `20x80px` (width, then height)."""
    typed = text.strip().lower()
    if share := _SHARE.fullmatch(typed):
        if not 0 < Fraction(share[1]) <= 100:
            raise ValueError(f"patch {text!r} must be above 0% and no larger than the image")
        return SharePatch(Fraction(share[1]) / 100)
    if pixels := _PIXELS.fullmatch(typed):
        width, height = int(pixels[1]), int(pixels[2] or pixels[1])
        if min(width, height) == 0:
            raise ValueError(f"patch {text!r} must be at least one pixel a side")
        return PixelPatch(width, height)
    raise ValueError(f"patch {text!r} is neither a share (1%) nor pixels (32px, 20x80px)")
