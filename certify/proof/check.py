"""A second opinion on each certificate, in exact arithmetic.

It shares no code with the certifier, so that a fault in one shows as a disagreement.
"""

import itertools
import math
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from certify.defense.settings import Defense
from certify.proof.threat import Threat

Rect = Sequence[int]
Found = tuple[Sequence[float], float, int, float]  # box, score, label, the rescorer's adjustment


@dataclass(frozen=True)
class Case:
    """One object, and the defence and threat that it is certified under."""

    box: Sequence[float]
    labels: Container[int]  # that a box may have, to count as finding it
    image_size: tuple[int, int]
    patch_size: tuple[int, int]
    defense: Defense
    threat: Threat

    def is_witness(self, view: Rect, found: Found, in_view: Iterable[Found]) -> bool:
        """`in_view` is every box of that view."""
        box, score, label, adjustment = found
        rivals = (other for other in in_view if other[2] not in self.labels and other[1] > 0.1)
        penalty = self.defense.rival_penalty
        rival = (
            max((s for b, s, _, _ in rivals if _iou(box, b) > Fraction(3, 5)), default=0)
            if penalty
            else 0
        )
        defense, frame = self.defense, (0, 0, *self.image_size)
        gaps = (box[0] - view[0], box[1] - view[1], view[2] - box[2], view[3] - box[3])
        margin = max(4, max(self.image_size) / 160)
        clear = all(
            gap > margin
            for gap, cut, border in zip(gaps, view, frame, strict=True)
            if cut != border
        )
        strength = score - penalty * rival
        if (added := defense.rescorer_weight * adjustment) and 0 < strength < 1:
            strength = 1 / (1 + math.exp(math.log(1 / strength - 1) - added))
        if label not in self.labels or strength <= (
            defense.inner_threshold if clear else defense.edge_threshold
        ):
            return False
        size, target = _area(box), _area(self.box)
        inside = _shared(box, self.box)
        if not self.threat.min_iou:
            may_be_lost = (1 - Fraction(defense.prune_threshold)) * size
            return inside - may_be_lost > Fraction(self.threat.min_coverage) * target
        if defense.tight_iou is None or not (clear or score > defense.tight_edge_threshold):
            return False
        tight, needed = Fraction(defense.tight_iou), Fraction(self.threat.min_iou)
        shrunk_holds = inside - (1 - tight) * size > needed * (target + size - inside)
        return shrunk_holds and inside > needed * (target + size / tight - inside)

    def verdicts(self, exposes: Callable[[str], bool]) -> dict[str, bool | None]:
        """`exposes` says whether a location has a position that no proof covers."""
        every = self.unwitnessed([])
        return {at: not exposes(at) if self.reaches(every, at) else None for at in self._rings}

    def masking_verdicts(self, views: Sequence[Rect]) -> dict[str, bool | None]:
        if self.threat.patches == 2:
            return self.verdicts(self._exposed_to_pairs(views).__contains__)
        unsafe = self.unwitnessed(views)
        return self.verdicts(lambda location: self.reaches(unsafe, location))

    def unwitnessed(self, views: Iterable[Rect]) -> list[range]:
        """The x and y of the positions that every one of these views sees."""
        unsafe = [
            range(1 - patch, side)
            for patch, side in zip(self.patch_size, self.image_size, strict=True)
        ]
        for view, axis in itertools.product(views, (0, 1)):
            seen = range(view[axis] - self.patch_size[axis] + 1, view[axis + 2])
            unsafe[axis] = _both(unsafe[axis], seen)
        return unsafe

    def reaches(self, positions: list[range], location: str) -> bool:
        """Whether any of the positions belongs to the location."""
        outer, inner = self._rings[location]
        within = list(map(_both, positions, outer))
        return all(within) and list(map(_both, within, inner)) != within

    def _exposed_to_pairs(self, views: Sequence[Rect]) -> set[str]:
        """The locations of the pairs that, between them, are seen by every view."""
        sets = [*(self.unwitnessed([view]) for view in views), *self._rings["close"]]
        # Each position as a number whose bits say which of the sets hold it.
        along = [
            {sum(1 << bit for bit, held in enumerate(sets) if at in held[axis]) for at in every}
            for axis, every in enumerate(self.unwitnessed([]))
        ]
        kinds = {x & y for x, y in itertools.product(*along)}
        everyone, near, over = (1 << len(views)) - 1, 1 << len(views), 2 << len(views)
        exposed = {
            "over" if both & over else "close" if both & near else "far"
            for both in itertools.starmap(int.__or__, itertools.product(kinds, kinds))
            if both & everyone == everyone
        }
        return exposed | {"anywhere"} if exposed else exposed

    @cached_property
    def _rings(self) -> dict[str, tuple[list[range], list[range]]]:
        """Each location is what lies in the first set of positions and not in the second."""
        every, nowhere = self.unwitnessed([]), [range(0), range(0)]
        over, near = self._touching(0), self._touching(1)
        return {
            "far": (every, near),
            "close": (near, over),
            "over": (over, nowhere),
            "anywhere": (every, nowhere),
        }

    def _touching(self, tenths: int) -> list[range]:
        ranges = []
        for axis, (side, patch) in enumerate(zip(self.image_size, self.patch_size, strict=True)):
            low = (10 * math.floor(self.box[axis]) - tenths * side) // 10
            high = (10 * math.floor(self.box[axis + 2]) + tenths * side) // 10
            ranges.append(range(low - patch, high + 1))
        return ranges


def _both(a: range, b: range) -> range:
    return range(max(a.start, b.start), min(a.stop, b.stop))


def _iou(a: Sequence[float], b: Sequence[float]) -> Fraction:
    return _shared(a, b) / (_area(a) + _area(b) - _shared(a, b))


def _shared(a: Sequence[float], b: Sequence[float]) -> Fraction:
    return _area([*map(max, a[:2], b[:2]), *map(min, a[2:], b[2:])])


def _area(box: Sequence[float]) -> Fraction:
    x1, y1, x2, y2 = map(Fraction, box)
    return max(x2 - x1, Fraction(0)) * max(y2 - y1, Fraction(0))
