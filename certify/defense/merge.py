"""From every pass's boxes to the defence's output: admit, prune, cluster."""

from dataclasses import dataclass, field

import numpy as np

from certify.defense.settings import Defense
from certify.defense.views import Side, ViewBoxes
from detectors.boxes import Boxes, Flags, Ints, area, intersection
from detectors.detections import Detections

LINK_RADIUS = 0.1
# An attacker picks the number of boxes, so memory must not follow it.
PAIRS_AT_ONCE = 1 << 16


@dataclass(frozen=True, eq=False)
class Defended(Detections):
    """The defence's output: the base boxes, then those `recovered` from views."""

    recovered: Flags
    alert_boxes: Boxes = field(default_factory=lambda: np.empty((0, 4)))

    @property
    def alert(self) -> bool:
        """Whether the guard saw objectness that no box explains."""
        return len(self.alert_boxes) > 0


def merge(whole: Detections, seen: ViewBoxes, defense: Defense) -> Defended:
    base = whole.above(defense.base_threshold)
    survivors = prune(admit(seen, defense).found, base, defense)
    output = Detections.join([base, cluster(survivors, defense.match_class)])
    return Defended(output.boxes, output.scores, output.labels, np.arange(len(output)) >= len(base))


def cut_margin(width: int, height: int) -> float:
    """How near to a cut a box touches it: 4 px, and in proportion above 640 px."""
    return max(4, max(width, height) / 160)


def admit(seen: ViewBoxes, defense: Defense) -> ViewBoxes:
    """The proof needs this to read nothing but each box and its own view's cut."""
    facing_edge = seen.found.boxes[np.arange(len(seen.found)), seen.sides]
    clearance = np.where(seen.sides <= Side.TOP, facing_edge - seen.lines, seen.lines - facing_edge)
    clear = clearance > cut_margin(seen.views.width, seen.views.height)
    threshold = np.where(clear, defense.inner_threshold, defense.edge_threshold)
    return seen.take(seen.found.scores > threshold)


def prune(admitted: Detections, base: Detections, defense: Defense) -> Detections:
    """Drop each box that one base box covers enough of."""
    start = 0
    while start < len(base) and len(admitted):
        block = base.take(slice(start, start + _rows_at_once(len(admitted))))
        covered = intersection(block.boxes, admitted.boxes) / area(admitted.boxes)
        prunes = covered >= defense.prune_threshold
        if defense.match_class:
            prunes &= block.labels[:, None] == admitted.labels
        admitted = admitted.take(np.flatnonzero(~prunes.any(axis=0)))
        start += len(block)
    return admitted


def cluster(found: Detections, match_class: bool) -> Detections:
    """Replace each chain of linked boxes by its enclosing box, with its top score and label.

    This is DBSCAN with one point a core, found by flood fill so that it holds no distance matrix.
    """
    found = found.best_first()
    groups = found.labels if match_class else np.zeros_like(found.labels)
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
        block = found.boxes.take(members[explored : explored + _rows_at_once(len(waiting))], axis=0)
        others = found.boxes.take(waiting, axis=0)
        covered = intersection(block, others) / np.minimum(area(block)[:, None], area(others))
        linked = (1 - covered <= LINK_RADIUS).any(axis=0)
        members, waiting = np.concatenate([members, waiting[linked]]), waiting[~linked]
        explored += len(block)
    return members, waiting


def _rows_at_once(columns: int) -> int:
    return max(1, PAIRS_AT_ONCE // columns)
