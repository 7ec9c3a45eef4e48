"""An independent check of each certificate, with the geometry in exact arithmetic.

It shares no code with the certifier, so that a fault in one shows as a disagreement.
"""

import itertools
import math
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from decimal import MAX_PREC, Context, Decimal, Inexact, localcontext
from functools import cached_property

from certify.defense.settings import Defense
from certify.proof.threat import Threat

Rect = Sequence[int]
Found = tuple[Sequence[float], float, int, float]  # box, score, label, the rescorer's adjustment

# A float converts to a Decimal exactly. Here sums and products are exact too, or they raise.
_EXACT = Context(prec=MAX_PREC, traps=[Inexact])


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
        """Whether a box is admitted, and then guarantees the object.

        Args:
            view: The rectangle in which the box was found.
            found: The box.
            in_view: Every box of that view.
        """
        box, score, label, adjustment = found
        defense, frame = self.defense, (0, 0, *self.image_size)
        gaps = (box[0] - view[0], box[1] - view[1], view[2] - box[2], view[3] - box[3])
        margin = max(4, max(self.image_size) / 160)
        clear = all(
            gap > margin
            for gap, cut, border in zip(gaps, view, frame, strict=True)
            if cut != border
        )
        threshold = defense.inner_threshold if clear else defense.edge_threshold

        def admitted(rival_score: float) -> bool:
            strength = score - defense.rival_penalty * rival_score
            if (added := defense.rescorer_weight * adjustment) and 0 < strength < 1:
                strength = 1 / (1 + math.exp(math.log(1 / strength - 1) - added))
            return strength > threshold

        if label not in self.labels or not admitted(0):
            return False
        rivals = ((b, s) for b, s, name, _ in in_view if name not in self.labels and s > 0.1)
        with localcontext(_EXACT):
            if any(not admitted(s) and _on_one_spot(box, b) for b, s in rivals):
                return False
            return self._guarantees(box, clear or score > defense.tight_edge_threshold)

    def _guarantees(self, box: Sequence[float], may_be_tight: bool) -> bool:
        defense, size, target = self.defense, _area(box), _area(self.box)
        inside = _shared(box, self.box)
        if not self.threat.min_iou:
            may_be_lost = (1 - Decimal(defense.prune_threshold)) * size
            return inside - may_be_lost > Decimal(self.threat.min_coverage) * target
        if defense.tight_iou is None or not may_be_tight:
            return False
        tight, needed = Decimal(defense.tight_iou), Decimal(self.threat.min_iou)
        shrunk_holds = inside - (1 - tight) * size > needed * (target + size - inside)
        # A box that replaces this one has an area of at most size / tight.
        return shrunk_holds and tight * inside > needed * (tight * (target - inside) + size)

    def verdicts(self, exposes: Callable[[str], bool]) -> dict[str, bool | None]:
        """`exposes` says whether a location has a position that no proof covers."""
        every = self._rings["anywhere"][0]
        return {at: False if exposes(at) else self.reaches(every, at) or None for at in self._rings}

    def masking_verdicts(self, views: Sequence[Rect]) -> dict[str, bool | None]:
        """Return the verdict at each location, given the views of the object's witnesses."""
        if self.threat.patches == 2:
            return self.verdicts(self._exposed_to_pairs(views).__contains__)
        unsafe = self.unwitnessed(views)
        return self.verdicts(lambda location: self.reaches(unsafe, location))

    def unwitnessed(self, views: Iterable[Rect]) -> list[range]:
        """The x and y of the positions that every one of these views sees."""
        (width, height), (right, bottom) = self.patch_size, self.image_size
        left = top = 0
        for x1, y1, x2, y2 in views:
            left, top, right, bottom = max(left, x1), max(top, y1), min(right, x2), min(bottom, y2)
        return [range(left - width + 1, right), range(top - height + 1, bottom)]

    def reaches(self, positions: list[range], location: str) -> bool:
        """Whether any of the positions belongs to the location."""
        outer, inner = self._rings[location]
        xs, ys = _both(positions[0], outer[0]), _both(positions[1], outer[1])
        return bool(xs and ys) and not (_within(xs, inner[0]) and _within(ys, inner[1]))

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


def _within(a: range, b: range) -> bool:
    return b.start <= a.start and a.stop <= b.stop


def _on_one_spot(a: Sequence[float], b: Sequence[float]) -> bool:
    """Whether the IoU is above 3/5."""
    if not (shared := _shared(a, b)):
        return False
    return 5 * shared > 3 * (_area(a) + _area(b) - shared)


def _shared(a: Sequence[float], b: Sequence[float]) -> Decimal:
    return _area((max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])))


def _area(box: Sequence[float]) -> Decimal:
    x1, y1, x2, y2 = box
    if x2 <= x1 or y2 <= y1:
        return Decimal(0)
    return (Decimal(x2) - Decimal(x1)) * (Decimal(y2) - Decimal(y1))
