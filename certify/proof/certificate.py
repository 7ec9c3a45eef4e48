"""Verdicts by location, as interval arithmetic on patch positions.

A position is the patch's top-left corner. A set of positions is a rectangle
`(first x, first y, last x, last y)`, ends included, and empty when a last is below its first.
Every argument has one row per object, so one call serves a whole dataset.
"""

from collections.abc import Callable

import numpy as np

from detectors.boxes import Boxes, Ints

CERTIFIED, NOT_CERTIFIED, NO_POSITION = 1, 0, -1


def unwitnessed_positions(cuts: Ints, patch_wh: Ints) -> Ints:
    """Positions that no witness's view hides, given the deepest witnessed cut of each side."""
    # The left cut hides the patch when x + w <= cut, and the right one when x >= cut.
    return np.hstack([cuts[:, :2] - patch_wh + 1, cuts[:, 2:] - 1])


def location_bounds(objects: Boxes, image_wh: Ints, patch_wh: Ints) -> tuple[Ints, Ints, Ints]:
    """Three nested sets of positions: over the object, over or close to it, and all."""
    floored = np.floor(objects).astype(np.int64)
    first, last = floored[:, :2] - patch_wh, floored[:, 2:]
    everywhere = np.hstack([1 - patch_wh, image_wh - 1])
    over = np.hstack([first, last])
    # Grown by a tenth of the image and floored again; `-a // 10` rounds away from zero.
    near = np.hstack([first + -image_wh // 10, last + image_wh // 10])
    return common(over, everywhere), common(near, everywhere), everywhere


def verdicts(cuts: Ints, objects: Boxes, image_wh: Ints, patch_wh: Ints) -> Ints:
    """CERTIFIED, NOT_CERTIFIED or NO_POSITION for each object and each of `LOCATIONS`."""
    unwitnessed = unwitnessed_positions(cuts, patch_wh)
    bounds = location_bounds(objects, image_wh, patch_wh)
    return decide(bounds, lambda positions: _count(common(positions, unwitnessed)))


def decide(bounds: tuple[Ints, Ints, Ints], count_unsafe: Callable[[Ints], Ints]) -> Ints:
    """A location is certified when it has positions, and none of them is unsafe."""
    positions, unsafe = _by_location(*map(_count, bounds)), _by_location(*map(count_unsafe, bounds))
    return np.where(positions == 0, NO_POSITION, np.where(unsafe == 0, CERTIFIED, NOT_CERTIFIED))


def common(a: Ints, b: Ints) -> Ints:
    """The positions that are in both sets."""
    return np.hstack([np.maximum(a[:, :2], b[:, :2]), np.minimum(a[:, 2:], b[:, 2:])])


def _count(positions: Ints) -> Ints:
    counts: Ints = np.maximum(positions[:, 2:] - positions[:, :2] + 1, 0).prod(axis=1)
    return counts


def _by_location(over: Ints, near: Ints, everywhere: Ints) -> Ints:
    return np.stack([everywhere - near, near - over, over, everywhere], axis=1)
