"""An independent check of the guard's certificates, by search instead of algebra."""

import itertools
from collections.abc import Iterator

import numpy as np

from certify.defense.guard.explainer import AlertRule, Objectness
from certify.proof.check import Case

Cells = tuple[range, range]  # columns, rows


class GuardCheck:
    """Checks the guard's certificates for one object."""

    def __init__(self, case: Case, objectness: Objectness, rule: AlertRule) -> None:
        self._case, self._rule, self._cells = case, rule, objectness.cells
        self._reach: list[list[list[int]]] = [
            objectness.x_reach.tolist(),
            objectness.y_reach.tolist(),
        ]
        self._supports: list[Cells] = []  # each holds a core point all by itself

    def exposes(self, location: str, unsafe: list[range]) -> bool:
        """Whether some position of `location` within `unsafe` can silence the alert."""
        runs = [list(self._runs(axis, unsafe[axis])) for axis in (0, 1)]
        for (xs, columns), (ys, rows) in itertools.product(*runs):
            if not self._survives_known((columns, rows)) and self._case.reaches([xs, ys], location):
                if (support := self._find_core((columns, rows))) is None:
                    return True
                self._supports.append(support)
        return False

    def _runs(self, axis: int, positions: range) -> Iterator[tuple[range, range]]:
        """Neighbouring positions that reach the same cells, and those cells."""
        first, last = np.array(self._reach[axis]).T
        at = np.array(positions)
        starts = (last < at[:, None]).sum(axis=1)
        stops = (first < at[:, None] + self._case.patch_size[axis]).sum(axis=1)
        position = positions.start
        for (start, stop), run in itertools.groupby(
            zip(starts.tolist(), stops.tolist(), strict=True)
        ):
            length = len(list(run))
            yield range(position, position + length), range(start, stop)
            position += length

    def _survives_known(self, lost: Cells) -> bool:
        return any(
            gone.stop <= needed.start or needed.stop <= gone.start
            for support in self._supports
            for gone, needed in zip(lost, support, strict=True)
        )

    def _find_core(self, lost: Cells) -> Cells | None:
        """The cells behind a core point inside the object, once the `lost` ones are zero."""
        size = self._rule.window
        cells = self._cells.astype(np.int64)
        cells[lost[1].start : lost[1].stop, lost[0].start : lost[0].stop] = 0
        hot = [
            (column, row)
            for column, row in itertools.product(self._inside(0), self._inside(1))
            if cells[row : row + size, column : column + size].sum(axis=(0, 1)).max()
            > self._rule.hot_above
        ]
        # The furthest from the patch is the likeliest to serve for other positions too.
        hot.sort(key=lambda at: -abs(at[0] - lost[0].start) - abs(at[1] - lost[1].start))
        for x, y in hot:
            near = [at for at in hot if (at[0] - x) ** 2 + (at[1] - y) ** 2 <= self._rule.radius**2]
            if len(near) >= self._rule.min_points:
                columns, rows = zip(*near, strict=True)
                return range(min(columns), max(columns) + size), range(min(rows), max(rows) + size)
        return None

    def _inside(self, axis: int) -> list[int]:
        reach, box = self._reach[axis], self._case.box
        spans = zip(reach, reach[self._rule.window - 1 :], strict=False)
        return [
            i for i, (a, b) in enumerate(spans) if box[axis] < (a[0] + b[1] + 1) / 2 < box[axis + 2]
        ]
