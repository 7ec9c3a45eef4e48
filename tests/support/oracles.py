"""Slow, obvious versions to hold the fast code against."""

import math
from fractions import Fraction

import numpy as np

from certify.defense.admission import admit
from certify.defense.kinds import Kinds
from certify.defense.views import Views
from certify.proof.certifier import find_witnesses
from certify.proof.threat import LOCATIONS, Threat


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


def cover(seen, objects, labels, defense, names=(), **threat):
    kinds, threat = Kinds(defense, names), Threat(**threat)
    found = find_witnesses(admit(seen, defense, kinds), objects, labels, defense, kinds)
    return found.against(threat).cover(threat.patches)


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
