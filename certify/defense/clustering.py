"""The published output stage: boxes that nearly contain each other become one box."""

import numpy as np

from certify.defense.kinds import Kinds
from detectors.boxes import Ints, area, intersection, rows_at_once
from detectors.detections import Detections

LINK_RADIUS = 0.1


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
