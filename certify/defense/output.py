"""From every pass's boxes to the defence's output: admit, prune, cluster."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from certify.defense.admission import admit, kept_tight
from certify.defense.kinds import Kinds
from certify.defense.settings import Defense
from certify.defense.views import ViewBoxes
from detectors.boxes import Boxes, Flags, Ints, area, intersection, iou, rows_at_once
from detectors.detections import Detections
from detectors.nms import survivors

LINK_RADIUS = 0.1


@dataclass(frozen=True, eq=False)
class Defended(Detections):
    """The defence's output: the base boxes, then those `recovered` from views."""

    recovered: Flags
    alert_boxes: Boxes = field(default_factory=lambda: np.empty((0, 4)))

    @property
    def base(self) -> Detections:
        return self.take(~self.recovered)

    @property
    def alert(self) -> bool:
        """Whether the guard saw objectness that no box explains."""
        return len(self.alert_boxes) > 0


def merge(whole: Detections, seen: ViewBoxes, defense: Defense, kinds: Kinds) -> Defended:
    return output_of(
        whole.above(defense.base_threshold), admit(seen, defense, kinds), defense, kinds
    )


def output_of(base: Detections, admitted: ViewBoxes, defense: Defense, kinds: Kinds) -> Defended:
    # The boxes that are output as they are. Only these may stand in for an admitted one.
    fixed = base
    if defense.tight_iou is not None:
        tight = admitted.found.take(kept_tight(admitted, defense))
        fixed = Detections.join([base, keep_tight(tight, base, defense.tight_iou, kinds)])
    loose = prune(admitted.found, fixed, defense.prune_threshold, kinds)
    output = Detections.join([fixed, cluster(loose, kinds)])
    return Defended(output.boxes, output.scores, output.labels, np.arange(len(output)) >= len(base))


def prune(admitted: Detections, fixed: Detections, threshold: float, kinds: Kinds) -> Detections:
    return admitted.take(~prune_flags(admitted, fixed, threshold, kinds))


def prune_flags(admitted: Detections, fixed: Detections, threshold: float, kinds: Kinds) -> Flags:
    """The boxes that one fixed box covers enough of."""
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


def cluster(found: Detections, kinds: Kinds) -> Detections:
    """Replace each chain of linked boxes by its enclosing box, with its top score and label.

    This is DBSCAN with one point a core, found by flood fill so that it holds no distance matrix.
    """
    found = found.best_first()
    groups = kinds(found.labels)
    leaders, enclosing = [], []
    for group in np.unique(groups):
        waiting = np.flatnonzero(groups == group)
        while len(waiting):
            members, waiting = _flood(found, waiting[:1], waiting[1:])
            boxes = found.boxes[members]
            leaders.append(members[0])
            enclosing.append([*boxes[:, :2].min(axis=0), *boxes[:, 2:].max(axis=0)])
    return Detections(
        np.array(enclosing).reshape(-1, 4), found.scores[leaders], found.labels[leaders]
    ).best_first()


def _flood(found: Detections, members: Ints, waiting: Ints) -> tuple[Ints, Ints]:
    """Move to `members` every waiting row that a chain of links reaches."""
    explored = 0
    while explored < len(members) and len(waiting):
        block = found.boxes.take(members[explored : explored + rows_at_once(len(waiting))], axis=0)
        others = found.boxes.take(waiting, axis=0)
        covered = intersection(block, others) / np.minimum(area(block)[:, None], area(others))
        linked = (1 - covered <= LINK_RADIUS).any(axis=0)
        members, waiting = np.concatenate([members, waiting[linked]]), waiting[~linked]
        explored += len(block)
    return members, waiting
