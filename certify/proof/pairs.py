"""Two patches at once. A pair is safe only if one witness's view hides both.

Its location is that of the patch nearer the object.
"""

import numpy as np

from certify.proof.certificate import (
    CERTIFIED,
    NO_POSITION,
    NOT_CERTIFIED,
    location_bounds,
    unwitnessed_positions,
    verdicts,
)
from detectors.boxes import Boxes, Flags, Ints


def pair_verdicts(views: Ints, box: Boxes, image_wh: Ints, patch_wh: Ints) -> Ints:
    """For one object, given its witnesses' views. The other arguments have one row."""
    over, near, everywhere = location_bounds(box, image_wh, patch_wh)
    seen_by = unwitnessed_positions(views, patch_wh)
    first = _one_of_each(np.vstack([seen_by, over, near, everywhere]))
    # Only the witnesses that hide the first patch can serve; against them the second acts alone.
    frame = np.hstack([[0, 0], image_wh[0]])
    serving = np.where(_within(first, seen_by)[:, :, None], frame, views)
    cuts = np.hstack([serving[..., :2].max(axis=1), serving[..., 2:].min(axis=1)])
    each = (len(first), 1)
    second = verdicts(cuts, np.tile(box, each), np.tile(image_wh, each), np.tile(patch_wh, each))
    far, close, _, anywhere = (second == NOT_CERTIFIED).T
    # By symmetry, let the first patch be the nearer one.
    is_over, is_near = _within(first, over)[:, 0], _within(first, near)[:, 0]
    broken = [~is_near & far, is_near & ~is_over & (far | close), is_over & anywhere, anywhere]
    decided = np.where(np.any(broken, axis=1), NOT_CERTIFIED, CERTIFIED)
    return np.where(second[0] == NO_POSITION, NO_POSITION, decided)


def _one_of_each(sets: Ints) -> Ints:
    """A position from every rectangle that the edges of these sets of positions mark out."""
    xs, ys = (
        np.unique(np.concatenate([sets[:, axis], sets[:, axis + 2] + 1]))[:-1] for axis in (0, 1)
    )
    return np.stack(np.meshgrid(xs, ys), axis=2).reshape(-1, 2)


def _within(positions: Ints, sets: Ints) -> Flags:
    at = positions[:, None]
    return np.asarray(((sets[:, :2] <= at) & (at <= sets[:, 2:])).all(axis=2))
