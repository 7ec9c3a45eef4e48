"""Which of the views' boxes the defence admits.

The proof needs each rule here to read nothing but a box's own view.
"""

import numpy as np

from certify.defense.kinds import Kinds
from certify.defense.passes import VIEW_FLOOR
from certify.defense.settings import Defense
from certify.defense.views import ViewBoxes
from detectors.boxes import Flags, Floats, area, paired_intersection, rows_at_once

RIVAL_IOU = 0.6
RIVAL_SCORE = VIEW_FLOOR  # every run keeps the boxes above this, so all see the same rivals


def clear_of_cuts(seen: ViewBoxes) -> Flags:
    """Which boxes are over 4 px from their view's cuts, or more on images above 640 px."""
    views = seen.views
    clearance = (seen.found.boxes - seen.rects) * (1, 1, -1, -1)
    margin = max(4, max(views.width, views.height) / 160)
    return np.asarray(((clearance > margin) | (seen.rects == views.frame)).all(axis=1))


def admit(seen: ViewBoxes, defense: Defense, kinds: Kinds) -> ViewBoxes:
    """Return the boxes whose strength is above their threshold."""
    return admit_with_surplus(seen, defense, kinds)[0]


def admit_with_surplus(seen: ViewBoxes, defense: Defense, kinds: Kinds) -> tuple[ViewBoxes, Floats]:
    """Return the admitted boxes, and how far the strength of each is above its threshold."""
    inner, edge = defense.inner_threshold, defense.edge_threshold
    strength = strengths(seen, defense, kinds, above=min(inner, edge))
    surplus = strength - np.where(clear_of_cuts(seen), inner, edge)
    return seen.take(surplus > 0), surplus[surplus > 0]


def strengths(seen: ViewBoxes, defense: Defense, kinds: Kinds, above: float = 0) -> Floats:
    """Return each box's score after the rival penalty and the rescorer.

    The penalty is skipped for boxes that are not `above` this value even without it.
    """
    strong = _rescored(seen.found.scores, seen, defense) > above
    return _rescored(_less_rivals(seen, strong, defense.rival_penalty, kinds), seen, defense)


def _rescored(scores: Floats, seen: ViewBoxes, defense: Defense) -> Floats:
    """Add the rescorer's weighted log-odds to those of each score."""
    if seen.adjustments is None:
        return scores
    added, chance = defense.rescorer_weight * seen.adjustments, scores.clip(0, 1)
    odds = chance * np.exp(added)
    return np.where(added == 0, scores, odds / (odds + (1 - chance)))


def _less_rivals(seen: ViewBoxes, chosen: Flags, penalty: float, kinds: Kinds) -> Floats:
    """Lower the chosen scores by a share of the best box of another kind on the same spot."""
    found = seen.found
    candidates = np.flatnonzero(chosen) if penalty else np.empty(0, np.int64)
    if not len(candidates):
        return found.scores
    # Boxes are in the order of their views, so each view's are one stretch of rows.
    first, end = (np.searchsorted(seen.view, seen.view[candidates], at) for at in ("left", "right"))
    kind, sizes = kinds(found.labels), area(found.boxes)
    best_rival, step = np.zeros(len(found)), rows_at_once((end - first).max())
    for start in range(0, len(candidates), step):
        block = slice(start, start + step)
        counts = end[block] - first[block]
        rows = np.repeat(candidates[block], counts)
        others = np.arange(len(rows)) + np.repeat(end[block] - counts.cumsum(), counts)
        differ = (kind[rows] != kind[others]) & (found.scores[others] > RIVAL_SCORE)
        rows, others = rows[differ], others[differ]
        shared = paired_intersection(found.boxes[rows], found.boxes[others])
        close = shared / (sizes[rows] + sizes[others] - shared) > RIVAL_IOU
        np.maximum.at(best_rival, rows[close], found.scores[others[close]])
    return found.scores - penalty * best_rival


def tight_surplus(admitted: ViewBoxes, defense: Defense) -> Floats:
    """How far each box's score may fall before the box is no longer kept tight."""
    at_a_cut = admitted.found.scores - defense.tight_edge_threshold
    return np.where(clear_of_cuts(admitted), np.inf, at_a_cut)


def kept_tight(admitted: ViewBoxes, defense: Defense) -> Flags:
    """The admitted boxes that are never merged into an enclosing box."""
    if defense.tight_iou is None:
        return np.zeros(len(admitted.found), bool)
    return tight_surplus(admitted, defense) > 0
