"""The threat model: rectangular patches of any content, at any position."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Annotated, Literal, Self, get_args

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from certify.settings import Settings
from detectors.boxes import Boxes, Ints

Location = Literal["far", "close", "over", "anywhere"]
LOCATIONS: tuple[Location, ...] = get_args(Location)

_SHARE = re.compile(r"(\d{1,9}(?:\.\d{0,12})?|\.\d{1,12})\s*%\s*((?:of\s+)?obj(?:ect)?)?")
_PIXELS = re.compile(r"(\d{1,9})\s*(?:[x\u00d7]\s*(\d{1,9})\s*)?px")


@dataclass(frozen=True)
class SharePatch:
    """A square that covers a share of each image's area, or of each object's box."""

    share: Fraction
    of_object: bool = False

    def size(self, image_wh: Sequence[int], box: Sequence[float] = ()) -> tuple[int, int]:
        """The patch's width and height in pixels, rounded up."""
        if self.of_object:
            x1, y1, x2, y2 = map(Fraction, box)
            pixels = math.ceil(self.share * (x2 - x1) * (y2 - y1))
        else:
            pixels = -(-self.share.numerator * image_wh[0] * image_wh[1] // self.share.denominator)
        # In integers, because a float square root can round the side down.
        side = math.isqrt(max(pixels - 1, 0)) + 1
        return side, side

    def __str__(self) -> str:
        percent = f"{float(self.share * 100):.12f}".rstrip("0").rstrip(".")
        return f"{percent}%" + " of object" * self.of_object


@dataclass(frozen=True)
class PixelPatch:
    """A rectangle in pixels of the original image."""

    width: int
    height: int
    of_object = False

    def size(self, image_wh: Sequence[int], box: Sequence[float] = ()) -> tuple[int, int]:
        """The patch's width and height in pixels."""
        return self.width, self.height

    def __str__(self) -> str:
        return f"{self.width}px" if self.width == self.height else f"{self.width}x{self.height}px"


Patch = SharePatch | PixelPatch


def patch_sizes(patch: Patch, image_wh: Ints, objects: Boxes) -> Ints:
    """(objects, 2): the width and height of the patch that each object faces."""
    if patch.of_object:
        sizes = list(map(patch.size, image_wh.tolist(), objects.tolist()))
        return np.array(sizes, np.int64).reshape(-1, 2)
    # Objects of one image follow each other, and face the same patch.
    starts = np.diff(image_wh, axis=0, prepend=0).any(axis=1)
    sizes = list(map(patch.size, image_wh[starts].tolist()))
    return np.asarray(np.array(sizes, np.int64).reshape(-1, 2)[starts.cumsum() - 1])


@lru_cache(maxsize=64)
def parse_patch(text: str) -> Patch:
    """Read `1%`, `10% of object`, `32px` or `20x80px` (width, then height)."""
    typed = text.strip().lower()
    if share := _SHARE.fullmatch(typed):
        if not 0 < Fraction(share[1]) <= 100:
            raise ValueError(f"patch {text!r} must be above 0% and at most 100%")
        return SharePatch(Fraction(share[1]) / 100, of_object=bool(share[2]))
    if pixels := _PIXELS.fullmatch(typed):
        width, height = int(pixels[1]), int(pixels[2] or pixels[1])
        if min(width, height) == 0:
            raise ValueError(f"patch {text!r} must be at least one pixel a side")
        return PixelPatch(width, height)
    raise ValueError(
        f"patch {text!r} is neither a share (1%, 10% of object) nor pixels (32px, 20x80px)"
    )


PatchText = Annotated[str, AfterValidator(lambda text: str(parse_patch(text)))]
Overlap = Annotated[float, Field(ge=0, lt=1)]
PatchCount = Annotated[int, Field(ge=1, le=2)]


class Threat(Settings):
    """What the attacker has, and what must still hold of some output box."""

    patch: PatchText = "1%"
    patches: PatchCount = 1
    min_coverage: Overlap = 0.0
    min_iou: Overlap = 0.0

    @model_validator(mode="after")
    def _one_measure(self) -> Self:
        if self.min_coverage and self.min_iou:
            raise ValueError(
                "set min_coverage or min_iou, not both; an IoU implies as much coverage"
            )
        return self

    @property
    def shape(self) -> Patch:
        """The patch itself. `patch` is its spelling in files and reports."""
        return parse_patch(self.patch)

    @property
    def suits_guard(self) -> bool:
        """Any box that merely overlaps an object silences its alert; the proof is for one patch."""
        return self.patches == 1 and not self.min_coverage and not self.min_iou
