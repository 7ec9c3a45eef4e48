"""The guard's certificate: wherever the patch lies, a core point remains inside the object.

Positions that reach the same cells give the same result. So each axis is divided into a few runs
of positions, and all pairs of runs are evaluated at once.
"""

from dataclasses import dataclass

import numpy as np

from certify.defense.guard.explainer import AlertRule, Objectness
from certify.proof.certificate import common, decide, location_bounds
from detectors.boxes import Boxes, Flags, Ints


@dataclass(frozen=True)
class Runs:
    """Along one axis: runs of patch positions, and the cells that each run reaches."""

    first: Ints
    last: Ints
    reached: Flags  # (runs, cells)

    @staticmethod
    def of(reach: Ints, side: int, patch: int) -> "Runs":
        """Divide one axis, given the first and last pixel that reaches each cell."""
        starts = np.concatenate([[1 - patch], reach[:, 0] - patch + 1, reach[:, 1] + 1])
        first = np.unique(starts[starts < side])
        reached = (first[:, None] + patch > reach[:, 0]) & (first[:, None] <= reach[:, 1])
        return Runs(first, np.append(first[1:], side) - 1, reached)

    def count_within(self, low: Ints, high: Ints) -> Ints:
        """(intervals, runs): how many positions each interval shares with each run."""
        shared = np.minimum(high[:, None], self.last) - np.maximum(low[:, None], self.first)
        return np.asarray(np.maximum(shared + 1, 0))


@dataclass(frozen=True)
class GuardedPositions:
    """`alerts[o, i, j]`: hiding object `o` by a patch in y run `i` and x run `j` must alert."""

    objects: Boxes
    image_wh: Ints
    patch_wh: Ints
    x: Runs
    y: Runs
    alerts: Flags

    def verdicts(self, eligible: Flags, unwitnessed: Ints | None = None) -> Ints:
        """By the guard alone, or combined with masking, given the positions that it leaves.

        The guard serves only `eligible` objects: those found, with no alert, on the clean image.
        """
        bounds = location_bounds(self.objects, self.image_wh, self.patch_wh)
        exposed = ~(self.alerts & eligible[:, None, None])

        def count_unsafe(positions: Ints) -> Ints:
            x1, y1, x2, y2 = (
                positions if unwitnessed is None else common(positions, unwitnessed)
            ).T
            rows, columns = self.y.count_within(y1, y2), self.x.count_within(x1, x2)
            counts: Ints = np.einsum("oi,oij,oj->o", rows, exposed, columns)
            return counts

        return decide(bounds, count_unsafe)


def guarded_positions(
    objectness: Objectness,
    rule: AlertRule,
    objects: Boxes,
    image_wh: tuple[int, int],
    patch_wh: tuple[int, int],
) -> GuardedPositions:
    """For each object of one image, find the patch positions at which hiding it must alert."""
    x = Runs.of(objectness.x_reach, image_wh[0], patch_wh[0])
    y = Runs.of(objectness.y_reach, image_wh[1], patch_wh[1])
    rows, columns, still_hot = _windows_under_attack(objectness, rule, x, y)
    alerts = np.zeros((len(objects), len(y.first), len(x.first)), bool)
    for index in range(len(objects)):
        inside = objectness.anchored_in(objects[index : index + 1], rule.window)[rows, columns]
        row, column, hot = rows[inside], columns[inside], still_hot[inside]
        near = (row[:, None] - row) ** 2 + (column[:, None] - column) ** 2 <= rule.radius**2
        neighbours = np.tensordot(near.astype(np.float32), hot.astype(np.float32), 1)
        alerts[index] = (hot & (neighbours >= rule.min_points)).any(axis=0)
    each = (len(objects), 1)
    return GuardedPositions(objects, np.tile(image_wh, each), np.tile(patch_wh, each), x, y, alerts)


def _windows_under_attack(
    objectness: Objectness, rule: AlertRule, x: Runs, y: Runs
) -> tuple[Ints, Ints, Flags]:
    """The row and column of each hot window, and whether it stays hot for each pair of runs."""
    sums = objectness.window_sums(rule.window)
    hot = sums > rule.hot_above
    rows, columns = np.nonzero(hot.any(axis=2))
    still_hot = np.zeros((len(rows), len(y.first), len(x.first)), bool)
    span = np.arange(rule.window)
    for label in np.flatnonzero(hot.any(axis=(0, 1))):
        chosen = np.flatnonzero(hot[rows, columns, label])
        row, column = rows[chosen], columns[chosen]
        # The worst that the attacker can do to a cell is zero it. These floats hold whole numbers.
        cells = objectness.window_cells(rule.window)[row, column, label].astype(np.float64)
        y_lost = y.reached[:, row[:, None] + span].transpose(1, 0, 2)
        x_lost = x.reached[:, column[:, None] + span].transpose(1, 2, 0)
        still_hot[chosen] |= (
            sums[row, column, label, None, None] - y_lost @ cells @ x_lost > rule.hot_above
        )
    return rows, columns, still_hot
