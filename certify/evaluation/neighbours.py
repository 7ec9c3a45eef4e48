"""Witnesses that really belong to a neighbouring object.

In a crowd, one person's box can overlap the next person enough to be a witness for both. The
certificate is still true, but it says less. Tuning must not count such certificates as a gain.
"""

import numpy as np

from certify.defense.kinds import Kinds
from certify.evaluation.matching import Truth
from certify.proof.certifier import Witnesses
from detectors.boxes import Flags, iou
from detectors.detections import Detections


def fit_their_object(witnesses: Witnesses, found: Detections, truth: Truth, kinds: Kinds) -> Flags:
    """For each pair of one image: whether the box fits no other object of its kind better."""
    if not len(witnesses.pairs):
        return np.zeros(0, bool)
    rows, pair_rows = np.unique(witnesses.pairs["box"], return_inverse=True)
    boxes = found.take(rows)
    overlap = iou(boxes.boxes, truth.boxes) * kinds.same(boxes.labels, truth.labels)
    own = overlap[pair_rows, witnesses.pairs["object"]]
    return np.asarray(own >= overlap.max(axis=1)[pair_rows])
