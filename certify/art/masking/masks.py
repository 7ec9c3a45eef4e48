"""Sliding masks. Wherever a patch is, at least one of them hides it completely."""

import math
from itertools import product

import numpy as np

from detectors.boxes import Ints

GREY = 128


def spans(side: int, patch: int, count: int) -> list[tuple[int, int]]:
    """Return the masks' ranges along one axis. Each hides the patch at `stride` positions."""
    stride = math.ceil((side - patch + 1) / count)
    size = patch + stride - 1
    starts = [*range(0, side - size, stride), side - size]
    return [(start, start + size) for start in starts]


def covering_masks(side: int, patch_wh: tuple[int, int], count: int) -> Ints:
    """Return the masks for a square image, as rows of `x1 y1 x2 y2`."""
    columns, rows = (spans(side, min(length, side), count) for length in patch_wh)
    return np.array([(x1, y1, x2, y2) for (y1, y2), (x1, x2) in product(rows, columns)])
