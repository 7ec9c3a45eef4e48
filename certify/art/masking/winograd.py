"""Winograd's convolution, which needs fewer multiplications (Lavin and Gray, 2016).

Along one axis, a tile's outputs are `after @ ((weighing @ weights) * (before @ inputs))`.
"""

from typing import NamedTuple

import numpy as np

from detectors.boxes import Floats

TILE = 4
_POINTS = (0, 0.625, -0.625, 1.5, -1.5)  # less rounding error than 0, 1, -1, 2, -2


class Transforms(NamedTuple):
    """The three matrices for one axis."""

    before: Floats
    weighing: Floats
    after: Floats


def transforms(stride: int) -> Transforms:
    """Return the matrices for a kernel of size 3, with a stride of 1 or 2."""
    if stride == 1:
        return _for_size(3)
    # The outer two weights meet only the even inputs, and the middle one only the odd inputs.
    outer, inputs, weights = _for_size(2), np.eye(2 * TILE + 1), np.eye(3)
    return Transforms(
        np.vstack([outer.before @ inputs[::2], inputs[1::2]]),
        np.vstack([outer.weighing @ weights[::2], weights[[1] * TILE]]),
        np.hstack([outer.after, np.eye(TILE)]),
    )


def _for_size(size: int) -> Transforms:
    terms = TILE + size - 1

    def powers(count: int) -> Floats:
        """The matrix that evaluates a polynomial at each point, and at infinity."""
        finite = np.vander(_POINTS[: terms - 1], count, increasing=True)
        return np.vstack([finite, np.eye(count)[-1]])

    before = np.linalg.inv(powers(terms)).astype(np.float64).T
    return Transforms(before, powers(size), powers(TILE).T)
