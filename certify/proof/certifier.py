"""The certifier: from an image's admitted boxes to the witnesses of each object.

Reports, tuning and the adversary's tests all use this code:

    witnesses = find_witnesses(admitted, objects, labels, defense, kinds).against(threat)
    verdicts = witnesses.cover(threat.patches).verdicts(patch_wh)
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from certify.defense.admission import kept_tight
from certify.defense.kinds import Kinds
from certify.defense.settings import Defense
from certify.defense.views import ViewBoxes
from certify.proof.cover import Cover
from certify.proof.guarantees import guaranteed_coverage, guaranteed_iou
from certify.proof.threat import Threat
from detectors.boxes import Boxes, Flags, Floats, Ints, rows_at_once

INWARD = np.array([1, 1, -1, -1])  # times this, a deeper cut is a larger number on every side
_PAIR = np.dtype(
    [("object", "i8"), ("box", "i8"), ("view", "i8", 4), ("coverage", "f8"), ("iou", "f8")]
)


@dataclass(frozen=True)
class Witnesses:
    """Objects, and the admitted boxes that guarantee something for them.

    Attributes:
        objects: The true boxes.
        image_wh: The size of each object's image.
        pairs: One record per object and witness, ordered by object. `object` and `box` are their
            rows, `view` is the rectangle that the witness was seen in, and `coverage` and `iou`
            are what it guarantees of some output box.
    """

    objects: Boxes
    image_wh: Ints
    pairs: np.ndarray

    @staticmethod
    def join(parts: Sequence["Witnesses"]) -> "Witnesses":
        """Put the objects of several images together. Each `box` stays a row of its own image."""
        starts = np.cumsum([0, *(len(part.objects) for part in parts[:-1])])
        pairs = np.concatenate([part.pairs for part in parts])
        pairs["object"] += np.repeat(starts, [len(part.pairs) for part in parts])
        objects = np.concatenate([part.objects for part in parts])
        return Witnesses(objects, np.concatenate([part.image_wh for part in parts]), pairs)

    def take(self, pairs: Flags) -> "Witnesses":
        """The same objects, with only these pairs."""
        return replace(self, pairs=self.pairs[pairs])

    def against(self, threat: Threat) -> "Witnesses":
        """The witnesses that guarantee what the threat model asks for."""
        if threat.min_iou:
            return self.take(self.pairs["iou"] > threat.min_iou)
        return self.covering(threat.min_coverage)

    def covering(self, min_coverage: float) -> "Witnesses":
        """The witnesses that guarantee more than this share of their object."""
        return self.take(self.pairs["coverage"] > min_coverage)

    def cover(self, patches: int) -> Cover:
        """What the witnesses' views hide, which gives the verdicts for a patch of any size."""
        views = None
        if patches == 2:
            views = [pairs["view"] for pairs in map(_smallest_views, self._by_object())]
        return Cover(self.objects, self.image_wh, self._cuts(), views)

    def needed(self, patches: int) -> list[list[int]]:
        """For each object, the rows of the few boxes that prove as much as all its witnesses."""
        if patches == 2:
            return [_smallest_views(pairs)["box"].tolist() for pairs in self._by_object()]
        # Against one patch, the witness with the deepest cut on each side is enough.
        owner, view = self.pairs["object"], self.pairs["view"]
        deepest = (view == self._cuts()[owner]) & (view != self._frames()[owner])
        rows: list[dict[int, None]] = [{} for _ in self.objects]
        for on_side in deepest.T:
            owners, first = np.unique(owner[on_side], return_index=True)
            boxes = self.pairs["box"][on_side][first]
            for row, box in zip(owners.tolist(), boxes.tolist(), strict=True):
                rows[row][box] = None
        return [list(boxes) for boxes in rows]

    def _cuts(self) -> Ints:
        """(objects, 4): the part of the image that every one of an object's witnesses sees."""
        inward = self._frames() * INWARD
        owners, starts = np.unique(self.pairs["object"], return_index=True)
        inward[owners] = np.maximum.reduceat(self.pairs["view"] * INWARD, starts)
        return np.asarray(inward * INWARD)

    def _frames(self) -> Ints:
        return np.hstack([np.zeros_like(self.image_wh), self.image_wh])

    def _by_object(self) -> list[np.ndarray]:
        ends = np.searchsorted(self.pairs["object"], np.arange(len(self.objects)), side="right")
        return np.split(self.pairs, ends)[:-1]


def find_witnesses(
    admitted: ViewBoxes, objects: Boxes, labels: Ints, defense: Defense, kinds: Kinds
) -> Witnesses:
    """Pair each object of one image with every admitted box that guarantees something for it.

    Args:
        admitted: The views' boxes that the defence admits on the clean image.
        objects: The true boxes.
        labels: Each object's class, as a label of the detector.
        defense: The defence that is deployed.
        kinds: The labels that count as the same class.
    """
    found, tight = admitted.found, kept_tight(admitted, defense)
    blocks, step = [np.empty(0, _PAIR)], rows_at_once(max(len(found), 1))
    for start in range(0, len(objects), step):
        true = objects[start : start + step]
        coverage = guaranteed_coverage(found.boxes, true, defense.prune_threshold)
        iou: Floats = np.zeros_like(coverage)
        if defense.tight_iou is not None:
            iou[:, tight] = guaranteed_iou(found.boxes[tight], true, defense.tight_iou)
        serves = kinds.same(labels[start : start + step], found.labels)
        row, box = np.nonzero(serves & ((coverage > 0) | (iou > 0)))
        pairs = np.empty(len(row), _PAIR)
        pairs["object"], pairs["box"], pairs["view"] = start + row, box, admitted.rects[box]
        pairs["coverage"], pairs["iou"] = coverage[row, box], iou[row, box]
        blocks.append(pairs)
    image_wh = np.tile(admitted.views.frame[2:], (len(objects), 1))
    return Witnesses(objects, image_wh, np.concatenate(blocks))


def _smallest_views(pairs: np.ndarray) -> np.ndarray:
    """Of one object's pairs, one for each view that contains no other witness's view."""
    pairs = pairs[np.sort(np.unique(pairs["view"], axis=0, return_index=True)[1])]
    inward = pairs["view"] * INWARD
    contains = (inward[:, None] <= inward).all(axis=2)
    return np.asarray(pairs[contains.sum(axis=1) == 1])
