"""What an admitted box guarantees of the defence's output, whatever the attacked passes say."""

import numpy as np

from detectors.boxes import Boxes, Floats, area, intersection

# Far above float64's rounding error, so that rounding can never grant a certificate.
ROUNDING_MARGIN = 1e-9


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
