"""From every pass's boxes to the defence's output: admit, prune, then cover the rest."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from certify.defense.admission import admit, kept_tight
from certify.defense.clustering import cluster
from certify.defense.growing import absorb
from certify.defense.kinds import Kinds
from certify.defense.settings import Defense
from certify.defense.views import ViewBoxes
from detectors.boxes import Boxes, Flags, area, intersection, iou, rows_at_once
from detectors.detections import Detections
from detectors.nms import survivors


@dataclass(frozen=True, eq=False)
class Defended(Detections):
    """The defence's output: first the base boxes, then the boxes recovered from views.

    Attributes:
        base: The undefended detector's boxes. In the output, some of them may have grown.
        unused: The whole image's boxes below the base threshold that are not in the output.
        alert_boxes: Where the guard saw objectness that no output box explains.
    """

    base: Detections
    unused: Detections
    alert_boxes: Boxes = field(default_factory=lambda: np.empty((0, 4)))

    @property
    def recovered(self) -> Flags:
        """Which boxes are in the output only because a view found something there."""
        return np.arange(len(self)) >= len(self.base)

    @property
    def alert(self) -> bool:
        """Whether the guard saw objectness that no box explains."""
        return len(self.alert_boxes) > 0


def merge(whole: Detections, seen: ViewBoxes, defense: Defense, kinds: Kinds) -> Defended:
    """Return the defence's output, given the boxes of the whole image and of every view."""
    return output_of(whole, admit(seen, defense, kinds), defense, kinds)


def output_of(whole: Detections, admitted: ViewBoxes, defense: Defense, kinds: Kinds) -> Defended:
    """Return an output in which one box covers `prune_threshold` or more of each admitted box."""
    is_base = whole.scores > defense.base_threshold
    base, weak = whole.take(is_base), whole.take(~is_base)
    # The boxes that are output in any case. Only these may prune an admitted one.
    fixed = base
    if defense.tight_iou is not None:
        tight = admitted.found.take(kept_tight(admitted, defense))
        fixed = Detections.join([base, keep_tight(tight, base, defense.tight_iou, kinds)])
    loose = prune(admitted.found, fixed, defense.prune_threshold, kinds)
    if defense.output_stage == "cluster":
        output = Detections.join([fixed, cluster(loose, kinds)])
    else:
        # A box that stands in for a tight witness would lose IoU if it grew.
        may_grow = defense.tight_iou is None
        output, promoted = absorb(loose, fixed, weak, defense.prune_threshold, kinds, may_grow)
        weak = weak.take(np.delete(np.arange(len(weak)), promoted))
    return Defended(output.boxes, output.scores, output.labels, base, weak)


def can_change_output(whole: Detections, seen: ViewBoxes, defense: Defense, kinds: Kinds) -> Flags:
    """Which of the views' boxes would change the output if they were admitted."""
    base = whole.above(defense.base_threshold)
    pruned = prune_flags(seen.found, base, defense.prune_threshold, kinds)
    return ~pruned | kept_tight(seen, defense)


def prune(admitted: Detections, fixed: Detections, threshold: float, kinds: Kinds) -> Detections:
    """Drop the admitted boxes that one fixed box of their kind covers `threshold` of."""
    return admitted.take(~prune_flags(admitted, fixed, threshold, kinds))


def prune_flags(admitted: Detections, fixed: Detections, threshold: float, kinds: Kinds) -> Flags:
    """Which admitted boxes `prune` drops."""
    return _replaced(
        admitted, fixed, kinds, lambda by, boxes: intersection(by, boxes) / area(boxes) >= threshold
    )


def keep_tight(tight: Detections, base: Detections, threshold: float, kinds: Kinds) -> Detections:
    """Drop a box only for one that is itself output and has a high IoU with it."""
    replaced = _replaced(tight, base, kinds, lambda by, boxes: iou(by, boxes) > threshold)
    left = tight.take(~replaced).best_first()
    return left.take(survivors(left.boxes, kinds(left.labels), threshold))


def _replaced(
    found: Detections, fixed: Detections, kinds: Kinds, replaces: Callable[[Boxes, Boxes], Flags]
) -> Flags:
    replaced = np.zeros(len(found), bool)
    step = rows_at_once(max(len(found), 1))
    for start in range(0, len(fixed), step):
        block = fixed.take(slice(start, start + step))
        replaced |= (
            replaces(block.boxes, found.boxes) & kinds.same(block.labels, found.labels)
        ).any(axis=0)
    return replaced
