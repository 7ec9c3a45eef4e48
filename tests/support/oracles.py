"""Slow, obvious versions to hold the fast code against."""

import math
from fractions import Fraction

import numpy as np

from certify.defense.admission import admit
from certify.defense.kinds import Kinds
from certify.defense.views import Views
from certify.proof import witnesses
from certify.proof.cover import Cover
from certify.proof.threat import LOCATIONS


def positions(size, patch):
    return [(x, y) for x in range(1 - patch[0], size[0]) for y in range(1 - patch[1], size[1])]


def location_of(position, box, size, patch):
    def touches(growth):
        return all(
            position[axis] + patch[axis] >= math.floor(math.floor(box[axis]) - growth * size[axis])
            and position[axis] <= math.floor(math.floor(box[axis + 2]) + growth * size[axis])
            for axis in (0, 1)
        )

    return "over" if touches(0) else "close" if touches(Fraction(1, 10)) else "far"


def overlap(a, b):
    return max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))


def certify(seen, objects, labels, defense, patch, names=(), **threat):
    """The product's certifier on one image, as a dict of verdicts for each object."""
    return named(
        cover(seen, objects, labels, defense, names, **threat).verdicts(
            np.tile(patch, (len(objects), 1))
        )
    )


def cover(seen, objects, labels, defense, names=(), min_coverage=0, min_iou=0, patches=1):
    kinds = Kinds(defense, names)
    admitted = admit(seen, defense, kinds)
    bound = witnesses.guarantees(admitted, objects, labels, defense, kinds, min_iou > 0)
    witnessed = bound > (min_iou or min_coverage)
    views = (
        [admitted.rects[witnesses.smallest_views(admitted, row)] for row in witnessed]
        if patches == 2
        else None
    )
    image_wh = np.tile((seen.views.width, seen.views.height), (len(objects), 1))
    return Cover(objects, image_wh, witnesses.deepest_witnesses(admitted, witnessed)[1], views)


def named(decided):
    return [
        {at: None if v < 0 else bool(v) for at, v in zip(LOCATIONS, row, strict=True)}
        for row in decided
    ]


def half_planes(width, height, cuts):
    """Views from (hidden side, line): `left` at 40 hides x < 40, and `right` x >= 40."""
    rects = np.tile([0, 0, width, height], (len(cuts), 1))
    for rect, (side, line) in zip(rects, cuts, strict=True):
        rect[["left", "top", "right", "bottom"].index(side)] = line
    return Views(width, height, rects)
