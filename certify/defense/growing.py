"""The default output stage: cover the admitted boxes with as few new boxes as possible.

A view often sees only a fragment of an object, and each fragment that is output on its own counts
as a false box. So an output box grows to take a fragment in, or a weak box of the whole image
stands in for it.

The proof needs two facts. Each admitted box is, at some point, covered by `prune_threshold` or more
by one output box of its kind. After that, output boxes only grow.
"""

import numpy as np

from certify.defense.kinds import Kinds
from detectors.boxes import Boxes, Floats, Ints, area, intersection
from detectors.detections import Detections

WEAK_SCORE = 0.01  # whole-image boxes above this score can stand in for a fragment
MAX_GROWTH = 2  # of the area of a box that the detector gave on the whole image
LINK_OVERLAP = 0.3  # two fragments merge if they share this much of the smaller one
_GROWTH_STEPS = np.linspace(0, 1, 9)[1:, None, None]
_NEIGHBOURS_TRIED = 8  # bounds the work that a flood of boxes can cause


def absorb(
    loose: Detections,
    fixed: Detections,
    weak: Detections,
    prune_threshold: float,
    kinds: Kinds,
    fixed_may_grow: bool,
) -> tuple[Detections, Ints]:
    """Cover every loose box by an output box of its kind.

    Args:
        loose: The admitted boxes that no fixed box covers enough of.
        fixed: The boxes that are output in any case.
        weak: The whole image's boxes below the base threshold.
        prune_threshold: The share of each loose box that one output box must cover.
        kinds: The labels that count as the same class.
        fixed_may_grow: False where a fixed box can stand in for a tight witness.

    Returns:
        The output, which starts with the fixed boxes, and the rows of `weak` that are in it.
    """
    if not len(loose):
        return fixed, np.empty(0, np.int64)
    output = _Output(fixed, kinds(fixed.labels), len(loose), fixed_may_grow)
    loose = loose.take(np.argsort(-area(loose.boxes), kind="stable"))
    weak_kinds, promoted = kinds(weak.labels), []
    for row, kind in enumerate(kinds(loose.labels).tolist()):
        one = loose.take(slice(row, row + 1))
        if output.take_in(one, kind, prune_threshold):
            continue
        suitable = (weak_kinds == kind) & (weak.scores > WEAK_SCORE)
        suitable &= _covered(weak.boxes, one.boxes) >= prune_threshold
        if suitable.any():
            promoted.append(best := int(np.where(suitable, weak.scores, -np.inf).argmax()))
            output.add(weak.boxes[best], one, kind, is_fragment=False)
        else:
            output.add(one.boxes[0], one, kind, is_fragment=True)
    return output.detections(), np.array(promoted, np.int64)


class _Output:
    """The output boxes so far. A box can be added or enlarged, but never removed or shrunk."""

    def __init__(self, fixed: Detections, kinds: Ints, room: int, fixed_may_grow: bool) -> None:
        self._fixed = self._count = len(fixed)
        self._boxes = np.vstack([fixed.boxes, np.empty((room, 4))])
        self._scores = np.append(fixed.scores, np.empty(room))
        self._labels = np.append(fixed.labels, np.empty(room, np.int64))
        self._kinds = np.append(kinds, np.empty(room, np.int64))
        self._first_area = np.append(area(fixed.boxes), np.empty(room))
        self._is_fragment = np.zeros(len(self._boxes), bool)
        self._first_growing = 0 if fixed_may_grow else len(fixed)

    def add(self, box: Floats, one: Detections, kind: int, is_fragment: bool) -> None:
        """Output `box`, with the score and the label of the admitted box that it covers."""
        row = self._count
        self._boxes[row], self._first_area[row] = box, area(box[None])[0]
        self._scores[row], self._labels[row], self._kinds[row] = one.scores[0], one.labels[0], kind
        self._is_fragment[row] = is_fragment
        self._count += 1

    def take_in(self, one: Detections, kind: int, share: float) -> bool:
        """Cover `share` of one box by an existing output box, if one can grow that far."""
        rows = slice(self._first_growing, self._count)
        covered = _covered(self._boxes[rows], one.boxes) * (self._kinds[rows] == kind)
        touching = np.flatnonzero(covered)
        if not len(touching):
            return False
        near = touching[np.argsort(-covered[touching], kind="stable")[:_NEIGHBOURS_TRIED]]
        row = self._first_growing + near[0]
        if covered[near[0]] < share:
            near += self._first_growing
            grown, growth = self._grown(near, one.boxes, share)
            if not np.isfinite(growth.min()):
                return False
            row = near[growth.argmin()]
            self._boxes[row] = grown[growth.argmin()]
        if row >= self._fixed and one.scores[0] > self._scores[row]:
            self._scores[row], self._labels[row] = one.scores[0], one.labels[0]
        return True

    def detections(self) -> Detections:
        return Detections(self._boxes, self._scores, self._labels).take(slice(self._count))

    def _grown(self, rows: Ints, box: Boxes, share: float) -> tuple[Boxes, Floats]:
        """What each of these boxes would become, and by what factor; infinite if it may not."""
        boxes, is_fragment = self._boxes[rows], self._is_fragment[rows]
        enclosing = _enclosing(boxes, box)
        grown = np.where(is_fragment[:, None], enclosing, _least_growth(boxes, box, share))
        with np.errstate(over="ignore"):  # an attacker can pick an area next to zero
            growth = area(grown) / self._first_area[rows]
        linked = intersection(boxes, box)[:, 0] > LINK_OVERLAP * np.minimum(area(boxes), area(box))
        allowed = np.where(is_fragment, linked, growth < MAX_GROWTH)
        return grown, np.where(allowed, np.minimum(growth, MAX_GROWTH), np.inf)


def _least_growth(boxes: Boxes, box: Boxes, share: float) -> Boxes:
    """Each of `boxes`, grown toward its enclosure with `box` until it covers `share` of that."""
    enclosing = _enclosing(boxes, box)
    steps = boxes + _GROWTH_STEPS * (enclosing - boxes)  # (steps, boxes, 4)
    steps[-1] = enclosing  # exactly, so that the last step covers all of the box
    enough = _covered(steps.reshape(-1, 4), box).reshape(len(steps), -1) >= share
    return np.asarray(steps[enough.argmax(axis=0), np.arange(len(boxes))])


def _enclosing(boxes: Boxes, box: Boxes) -> Boxes:
    return np.hstack([np.minimum(boxes[:, :2], box[:, :2]), np.maximum(boxes[:, 2:], box[:, 2:])])


def _covered(boxes: Boxes, box: Boxes) -> Floats:
    """The share of one box, given as (1, 4), that each of `boxes` covers."""
    return np.asarray(intersection(boxes, box)[:, 0] / area(box))
