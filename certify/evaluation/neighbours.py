"""Witnesses that really belong to a neighbouring object.

In a crowd, one person's box can overlap the next person enough to be a witness for both. The
certificate is still true, but it says less. Tuning must not count such certificates as a gain,
and a report gives the figures without them too.
"""

import numpy as np

from certify.defense.kinds import Kinds
from certify.evaluation.matching import Truth
from certify.proof.certifier import Witnesses
from detectors.boxes import Flags, iou, rows_at_once
from detectors.detections import Detections


def fit_their_object(witnesses: Witnesses, found: Detections, truth: Truth, kinds: Kinds) -> Flags:
    """For each pair of one image: whether the box fits no other object of its kind better."""
    pairs, fits = witnesses.pairs, np.zeros(len(witnesses.pairs), bool)
    rows, pair_rows = np.unique(pairs["box"], return_inverse=True)
    step = rows_at_once(max(len(truth.boxes), 1))
    for start in range(0, len(rows), step):
        boxes = found.take(rows[start : start + step])
        overlap = iou(boxes.boxes, truth.boxes) * kinds.same(boxes.labels, truth.labels)
        chosen = np.flatnonzero((pair_rows >= start) & (pair_rows < start + step))
        at = pair_rows[chosen] - start
        fits[chosen] = overlap[at, pairs["object"][chosen]] >= overlap.max(axis=1)[at]
    return fits
