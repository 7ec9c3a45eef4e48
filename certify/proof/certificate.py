"""Verdicts by location, as interval arithmetic on patch positions.

A position is the patch's top-left corner. A set of positions is a rectangle
`(first x, first y, last x, last y)`, ends included, and empty when a last is below its first.
Every argument has one row an object, so one call serves a whole dataset.
"""

import numpy as np

from detectors.boxes import Boxes, Ints

CERTIFIED, NOT_CERTIFIED, NO_POSITION = 1, 0, -1


def unwitnessed_positions(lines: Ints, patch_wh: Ints) -> Ints:
    """Positions that no witness's view hides, given the deepest witnessed cut of each `Side`."""
    # The left cut hides the patch when x + w <= line, and the right one when x >= line.
    return np.hstack([lines[:, :2] - patch_wh + 1, lines[:, 2:] - 1])


def location_bounds(objects: Boxes, image_wh: Ints, patch_wh: Ints) -> tuple[Ints, Ints, Ints]:
    """Three nested sets of positions: over the object, over or close to it, and all."""
    floored = np.floor(objects).astype(np.int64)
    first, last = floored[:, :2] - patch_wh, floored[:, 2:]
    everywhere = np.hstack([1 - patch_wh, image_wh - 1])
    over = np.hstack([first, last])
    # Grown by a tenth of the image and floored again; `-a // 10` rounds away from zero.
    near = np.hstack([first + -image_wh // 10, last + image_wh // 10])
    return common(over, everywhere), common(near, everywhere), everywhere


def verdicts(lines: Ints, objects: Boxes, image_wh: Ints, patch_wh: Ints) -> Ints:
    """CERTIFIED, NOT_CERTIFIED or NO_POSITION for each object and each of `LOCATIONS`."""
    bounds = location_bounds(objects, image_wh, patch_wh)
    unwitnessed = unwitnessed_positions(lines, patch_wh)
    positions = _count_by_location(*bounds)
    unsafe = _count_by_location(*(common(bound, unwitnessed) for bound in bounds))
    return np.where(positions == 0, NO_POSITION, np.where(unsafe == 0, CERTIFIED, NOT_CERTIFIED))


def common(a: Ints, b: Ints) -> Ints:
    return np.hstack([np.maximum(a[:, :2], b[:, :2]), np.minimum(a[:, 2:], b[:, 2:])])


def _count_by_location(*bounds: Ints) -> Ints:
    over, near, everywhere = (np.maximum(b[:, 2:] - b[:, :2] + 1, 0).prod(axis=1) for b in bounds)
    return np.stack([everywhere - near, near - over, over, everywhere], axis=1)
