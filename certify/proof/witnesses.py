"""Which admitted boxes guarantee that an object is found."""

from dataclasses import dataclass

import numpy as np

from certify.defense.views import Side, ViewBoxes
from detectors.boxes import Boxes, Floats, Ints, area, intersection

# Far above float64's rounding error, so that rounding can never grant a certificate.
ROUNDING_MARGIN = 1e-9
NO_WITNESS = -1


@dataclass(frozen=True)
class Witnesses:
    """For each object and `Side`, the witness whose view hides the most. Both are (objects, 4)."""

    rows: Ints  # into the admitted boxes, or NO_WITNESS
    lines: Ints  # where its view is cut; the image's border if there is none


def guaranteed_coverage(
    admitted: ViewBoxes, objects: Boxes, labels: Ints, prune_threshold: float, match_class: bool
) -> Floats:
    """Share of each object (row) that some output box must cover, given each box (column)."""
    boxes = admitted.found.boxes
    # Worst case: the base box that prunes a witness spends its overlap outside the object first.
    outside = area(boxes) - intersection(objects, boxes)
    kept = (prune_threshold - ROUNDING_MARGIN) * area(boxes)
    coverage: Floats = (kept - outside) / area(objects)[:, None]
    if match_class:
        coverage[labels[:, None] != admitted.found.labels] = -np.inf
    return coverage


def deepest_witnesses(admitted: ViewBoxes, coverage: Floats, min_coverage: float) -> Witnesses:
    """One witness a side is enough: a deeper cut hides every patch that a shallower one does."""
    views = admitted.views
    rows = np.full((len(coverage), len(Side)), NO_WITNESS)
    lines = np.tile(views.borders, (len(coverage), 1))
    for side in Side:
        candidates = np.flatnonzero(admitted.sides == side)
        if len(candidates):
            candidate_lines = admitted.lines[candidates]
            hidden_depth = np.abs(candidate_lines - views.borders[side])
            depth = np.where(coverage[:, candidates] > min_coverage, hidden_depth, 0)
            witnessed = depth.any(axis=1)
            deepest = depth.argmax(axis=1)[witnessed]
            rows[witnessed, side] = candidates[deepest]
            lines[witnessed, side] = candidate_lines[deepest]
    return Witnesses(rows, lines)
