"""Slow, obvious versions to hold the fast code against."""

import math
from fractions import Fraction

import numpy as np

from certify.defense.merge import admit
from certify.proof.certificate import verdicts
from certify.proof.threat import LOCATIONS
from certify.proof.witnesses import deepest_witnesses, guaranteed_coverage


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


def certify(seen, objects, labels, defense, patch, min_coverage):
    """The product's certifier on one image, as a dict of verdicts for each object."""
    admitted = admit(seen, defense)
    coverage = guaranteed_coverage(
        admitted, objects, labels, defense.prune_threshold, defense.match_class
    )
    lines = deepest_witnesses(admitted, coverage, min_coverage).lines
    size = (seen.views.width, seen.views.height)
    decided = verdicts(
        lines, objects, np.tile(size, (len(objects), 1)), np.tile(patch, (len(objects), 1))
    )
    return [
        {at: None if v < 0 else bool(v) for at, v in zip(LOCATIONS, row, strict=True)}
        for row in decided
    ]
