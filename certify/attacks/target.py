"""One object under attack: where the patch may lie, and what counts as hiding it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from certify.attacks.patches import Position
from certify.defense.kinds import Kinds
from certify.evaluation.metrics import finding
from certify.evaluation.model import ObjectResult
from certify.proof.certificate import common, location_bounds, unwitnessed_positions
from certify.proof.threat import Location, Threat
from detectors.boxes import Flags, Ints, intersection
from detectors.detections import Detections
from detectors.protocol import Pixels


@dataclass(frozen=True)
class Target:
    """An object on its image, with the threat model and the patch location to attack."""

    image: Pixels
    item: ObjectResult
    label: int
    threat: Threat
    kinds: Kinds
    location: Location

    @cached_property
    def patch_wh(self) -> tuple[int, int]:
        """The width and height of the patch, in pixels."""
        return self.threat.shape.size(self.image.shape[1::-1], self.item.box)

    def finding(self, found: Detections) -> Flags:
        """Return which boxes detect the object, as the claim defines it."""
        boxes, labels = np.array([self.item.box]), np.array([self.label])
        return np.asarray(finding(found, boxes, labels, self.threat, self.kinds)[0])

    def overlapping(self, found: Detections) -> Flags:
        """Return which boxes overlap the object, whatever their class."""
        return np.asarray(intersection(np.array([self.item.box]), found.boxes)[0] > 0)

    def location_of(self, positions: list[Position]) -> Location:
        """Return the location of the patch that is nearest to the object."""
        over, near, _ = (any(_holds(bound, at) for at in positions) for bound in self._bounds)
        return "over" if over else "close" if near else "far"

    def allows(self, position: Position) -> bool:
        """Whether a patch at this position is in the location under attack."""
        here = self.location in ("anywhere", self.location_of([position]))
        return here and _holds(self._bounds[2], position)

    def starts(
        self, count: int, rng: np.random.Generator, unwitnessed: bool = False
    ) -> list[Position]:
        """Return up to `count` allowed positions, starting with the nearest to the object's centre.

        With `unwitnessed`, return only positions that have no witness.
        """
        within = self._gap if unwitnessed else self._bounds[2]
        centred = (
            np.reshape(self.item.box, (2, 2)).mean(axis=0) - np.divide(self.patch_wh, 2)
        ).round()
        # The edges are included, so that a region only one pixel wide is not missed.
        sets = np.vstack([*self._bounds, within])
        marks = [
            np.unique([centred[axis], *(sets[:, axis::2, None] + (-1, 0, 1)).ravel()])
            for axis in (0, 1)
        ]
        drawn = [
            rng.integers(box[:2], box[2:] + 1, (40, 2))
            for box in (common(b, within)[0] for b in self._bounds)
            if (box[:2] <= box[2:]).all()
        ]
        spots = np.vstack([np.stack(np.meshgrid(*marks), axis=2).reshape(-1, 2), *drawn]).astype(
            int
        )
        spots = spots[np.argsort(np.linalg.norm(spots - centred, axis=1), kind="stable")]
        usable = [
            (x, y) for x, y in spots.tolist() if _holds(within, (x, y)) and self.allows((x, y))
        ]
        nearest = usable[: 4 * count]
        return list(dict.fromkeys(nearest[:: max(1, len(nearest) // count)]))[:count]

    @cached_property
    def _bounds(self) -> tuple[Ints, Ints, Ints]:
        image_wh = np.array([self.image.shape[1::-1]])
        return location_bounds(np.array([self.item.box]), image_wh, np.array([self.patch_wh]))

    @cached_property
    def _gap(self) -> Ints:
        cuts = self.item.cuts(*self.image.shape[1::-1])
        return unwitnessed_positions(np.array([cuts]), np.array([self.patch_wh]))


def _holds(bound: Ints, position: Position) -> bool:
    x1, y1, x2, y2 = bound[0].tolist()
    return bool(x1 <= position[0] <= x2 and y1 <= position[1] <= y2)
