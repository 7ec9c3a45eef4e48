"""What each pair of admission thresholds costs and certifies, for one share of the classes.

Boxes of different kinds never prune, link or match each other, so shares can be added up.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from certify.config import Config
from certify.data.classes import ClassMatch
from certify.defense.admission import clear_of_cuts, kept_tight
from certify.defense.kinds import Kinds
from certify.defense.merge import output_of, prune_flags
from certify.defense.passes import Passes
from certify.defense.views import ViewBoxes
from certify.proof.certificate import CERTIFIED, NO_POSITION, verdicts
from certify.proof.threat import parse_patch, patch_sizes
from certify.proof.witnesses import guarantees
from certify.runs.metrics import Truth, count_boxes
from detectors.boxes import Flags, Ints
from detectors.detections import Detections

# Multiples of 0.005, far coarser than a runtime's rounding; finer near 1, where DETR's
# scores crowd.
LEVELS = np.concatenate([np.arange(200, 190, -1), np.arange(190, 19, -5)]) / 200


@dataclass(frozen=True)
class Table:
    """Indexed by (inner, edge) places in LEVELS. Those not `tried` cost too much."""

    tried: Flags
    boxes: Ints  # (inner, edge, 2): true and false output boxes
    certified: Ints  # (inner, edge, locations)
    totals: Ints  # (locations,)


@dataclass
class _Image:
    """Only the boxes that no base box prunes can change the clean output."""

    base: Detections
    candidates: ViewBoxes
    levels: Ints
    truth: Truth
    counted: dict[bytes, tuple[int, int]] = field(default_factory=dict)


class Share:
    def __init__(
        self,
        images: Iterable[tuple[Passes, Truth]],
        labels: Ints,
        config: Config,
        kinds: Kinds,
        match: ClassMatch,
    ) -> None:
        self._defense, self._kinds = config.defense, kinds
        self._scored = np.intersect1d(labels, match.scored_labels)
        self._images: list[_Image] = []
        defense, threat = config.defense, config.threat
        links, objects = [], []
        sizes: list[tuple[int, int]] = []
        for passes, truth in images:
            base = passes.whole.above(defense.base_threshold)
            seen = passes.seen.take(
                np.isin(passes.seen.found.labels, labels) & (passes.seen.found.scores > LEVELS[-1])
            )
            # The first place in LEVELS that admits each box, on its own axis; the other
            # admits it never.
            first = np.searchsorted(-LEVELS, -seen.found.scores, side="right")[:, None]
            clear = clear_of_cuts(seen)[:, None]
            levels = np.where(np.hstack([clear, ~clear]), first, len(LEVELS))
            matters = ~prune_flags(seen.found, base, defense.prune_threshold, kinds) | kept_tight(
                seen, defense
            )
            self._images.append(_Image(base, seen.take(matters), levels[matters], truth))
            own = np.isin(truth.object_labels, labels)
            bound = guarantees(
                seen,
                truth.object_boxes[own],
                truth.object_labels[own],
                defense,
                kinds,
                threat.min_iou > 0,
            )
            row, box = np.nonzero(bound > (threat.min_iou or threat.min_coverage))
            hidden = np.abs(seen.rects - seen.views.frame)
            links.append(np.column_stack([row + len(sizes), levels[box], hidden[box]]))
            objects.append(truth.object_boxes[own])
            sizes += [(seen.views.width, seen.views.height)] * int(own.sum())
        self._links = np.concatenate(links)  # object, its witness's two levels, and what that hides
        self._objects, self._image_wh = (
            np.concatenate(objects),
            np.array(sizes, np.int64).reshape(-1, 2),
        )
        self._patch_wh = patch_sizes(parse_patch(threat.patch), self._image_wh, self._objects)

    def table(self, most_false: float) -> Table:
        """Thresholds are lowered until they add more than `most_false` false boxes."""
        size = len(LEVELS)
        tried = np.zeros((size, size), bool)
        boxes, certified = np.zeros((size, size, 2), np.int64), np.zeros((size, size, 4), np.int64)
        for edge in range(size):
            for inner in range(size):
                boxes[inner, edge] = self.count_boxes(inner, edge)
                if boxes[inner, edge, 1] - boxes[0, 0, 1] > most_false:
                    break
                tried[inner, edge] = True
                certified[inner, edge] = (self._verdicts(inner, edge) == CERTIFIED).sum(axis=0)
            if not tried[0, edge]:
                break
        return Table(tried, boxes, certified, (self._verdicts(0, 0) != NO_POSITION).sum(axis=0))

    def count_boxes(self, inner: int, edge: int) -> Ints:
        counts = []
        for image in self._images:
            admitted = _admitted(image.levels, inner, edge)
            if (key := admitted.tobytes()) not in image.counted:
                output = output_of(
                    image.base, image.candidates.take(admitted), self._defense, self._kinds
                )
                image.counted[key] = count_boxes(output, image.truth, self._scored)
            counts.append(image.counted[key])
        return np.asarray(np.sum(counts, axis=0))

    def _verdicts(self, inner: int, edge: int) -> Ints:
        links = self._links[_admitted(self._links[:, 1:3], inner, edge)]
        hidden = np.zeros((len(self._objects), 4), np.int64)
        for side in range(4):
            np.maximum.at(hidden[:, side], links[:, 0], links[:, 3 + side])
        cuts = np.hstack([hidden[:, :2], self._image_wh - hidden[:, 2:]])
        return verdicts(cuts, self._objects, self._image_wh, self._patch_wh)


def _admitted(levels: Ints, inner: int, edge: int) -> Flags:
    return (levels[:, 0] <= inner) | (levels[:, 1] <= edge)
