"""A second opinion on each certificate, in exact arithmetic.

It shares no code with the certifier, so that a fault in one shows as a disagreement.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from certify.defense.settings import Defense

_SIDES = ("left", "top", "right", "bottom")


@dataclass(frozen=True)
class Case:
    """One object, and the defence and threat that it is certified under."""

    box: Sequence[float]
    label: int
    image_size: tuple[int, int]
    patch_size: tuple[int, int]
    defense: Defense
    min_coverage: float

    def is_witness(
        self, hidden: str, line: int, box: Sequence[float], score: float, label: int
    ) -> bool:
        edge = box[_SIDES.index(hidden)]
        clearance = edge - line if hidden in ("left", "top") else line - edge
        clear = clearance > max(4, max(self.image_size) / 160)
        if score <= (self.defense.inner_threshold if clear else self.defense.edge_threshold):
            return False
        if self.defense.match_class and label != self.label:
            return False
        inside = _area([*map(max, box[:2], self.box[:2]), *map(min, box[2:], self.box[2:])])
        may_be_lost = (1 - Fraction(self.defense.prune_threshold)) * _area(box)
        return inside - may_be_lost > Fraction(self.min_coverage) * _area(self.box)

    def verdicts(self, exposes: Callable[[str], bool]) -> dict[str, bool | None]:
        """`exposes` says whether a location has a position that no proof covers."""
        every = self.unwitnessed([])
        return {at: not exposes(at) if self.reaches(every, at) else None for at in self._rings}

    def unwitnessed(self, cuts: Iterable[tuple[str, int]]) -> list[range]:
        """The x and y of the positions left, given the hidden side and line of each witness."""
        unsafe = [
            range(1 - patch, side)
            for patch, side in zip(self.patch_size, self.image_size, strict=True)
        ]
        for hidden, line in cuts:
            axis = _SIDES.index(hidden) % 2
            if hidden in ("left", "top"):
                seen = range(line - self.patch_size[axis] + 1, unsafe[axis].stop)
            else:
                seen = range(unsafe[axis].start, line)
            unsafe[axis] = _both(unsafe[axis], seen)
        return unsafe

    def reaches(self, positions: list[range], location: str) -> bool:
        """Whether any of the positions belongs to the location."""
        outer, inner = self._rings[location]
        within = list(map(_both, positions, outer))
        return all(within) and list(map(_both, within, inner)) != within

    @cached_property
    def _rings(self) -> dict[str, tuple[list[range], list[range]]]:
        """Each location is what lies in the first set of positions and not in the second."""
        every, nowhere = self.unwitnessed([]), [range(0), range(0)]
        over, near = self._touching(Fraction(0)), self._touching(Fraction(1, 10))
        return {
            "far": (every, near),
            "close": (near, over),
            "over": (over, nowhere),
            "anywhere": (every, nowhere),
        }

    def _touching(self, growth: Fraction) -> list[range]:
        ranges = []
        for axis, (side, patch) in enumerate(zip(self.image_size, self.patch_size, strict=True)):
            low = math.floor(math.floor(self.box[axis]) - growth * side)
            high = math.floor(math.floor(self.box[axis + 2]) + growth * side)
            ranges.append(range(low - patch, high + 1))
        return ranges


def _both(a: range, b: range) -> range:
    return range(max(a.start, b.start), min(a.stop, b.stop))


def _area(box: Sequence[float]) -> Fraction:
    x1, y1, x2, y2 = map(Fraction, box)
    return max(x2 - x1, Fraction(0)) * max(y2 - y1, Fraction(0))
