"""Which admitted boxes guarantee that an object is found."""

import numpy as np

from certify.defense.admission import kept_tight
from certify.defense.kinds import Kinds
from certify.defense.settings import Defense
from certify.defense.views import ViewBoxes
from detectors.boxes import Boxes, Flags, Floats, Ints, area, intersection

# Far above float64's rounding error, so that rounding can never grant a certificate.
ROUNDING_MARGIN = 1e-9
_INWARD = np.array([1, 1, -1, -1])


def guaranteed_coverage(witnesses: Boxes, objects: Boxes, prune_threshold: float) -> Floats:
    """Share of each object (row) that some output box must cover, given each witness (column)."""
    # Worst case: the box that prunes a witness spends its overlap outside the object first.
    outside = area(witnesses) - intersection(objects, witnesses)
    kept = (prune_threshold - ROUNDING_MARGIN) * area(witnesses)
    return (kept - outside) / area(objects)[:, None]


def guaranteed_iou(witnesses: Boxes, objects: Boxes, tight_iou: float) -> Floats:
    """IoU with each object (row) that some output box must reach, given each tight witness."""
    shared, size = intersection(objects, witnesses), area(witnesses)
    union = area(objects)[:, None] + size - shared
    # The box that replaces a witness does worst by only shrinking inside the object, or by only
    # growing outside it: along any mix of the two, IoU is a ratio of linear terms, so monotonic.
    shrunk = (shared - (1 - tight_iou) * size) / union
    grown = shared / (union + (1 / tight_iou - 1) * size)
    return np.asarray(np.minimum(shrunk, grown) - ROUNDING_MARGIN)


def guarantees(
    admitted: ViewBoxes, objects: Boxes, labels: Ints, defense: Defense, kinds: Kinds, tight: bool
) -> Floats:
    """The coverage, or if `tight` the IoU, that each admitted box guarantees for each object."""
    found = admitted.found
    serves = kinds.same(labels, found.labels)
    if not tight:
        return np.where(
            serves, guaranteed_coverage(found.boxes, objects, defense.prune_threshold), -np.inf
        )
    assert defense.tight_iou is not None
    serves &= kept_tight(admitted, defense)
    return np.where(serves, guaranteed_iou(found.boxes, objects, defense.tight_iou), -np.inf)


def deepest_witnesses(admitted: ViewBoxes, witnessed: Flags) -> tuple[Ints, Ints]:
    """Against one patch, the witness whose view hides the most on each side is enough.

    Returns, each as (objects, sides): its row in `admitted` or -1, and its cut or the border.
    """
    frame = admitted.views.frame
    # A leading column that hides nothing stands for "no witness".
    hidden = np.vstack([np.zeros(4, np.int64), (admitted.rects - frame) * _INWARD])
    serves = np.hstack([np.ones((len(witnessed), 1), bool), witnessed])
    deepest = (serves[:, :, None] * hidden).argmax(axis=1)
    return deepest - 1, frame + np.take_along_axis(hidden, deepest, axis=0) * _INWARD


def smallest_views(admitted: ViewBoxes, witnessed: Flags) -> Ints:
    """Against two patches: one object's witnesses whose views hold no other witness's view."""
    rows = np.flatnonzero(witnessed)
    rows = rows[np.unique(admitted.view[rows], return_index=True)[1]]
    inward = admitted.rects[rows] * _INWARD
    holds = (inward[:, None] <= inward).all(axis=2)
    return np.asarray(rows[holds.sum(axis=1) == 1])
