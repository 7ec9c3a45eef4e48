"""Matching boxes to labels by COCO's rules, for many images and all IoU thresholds at once.

pycocotools' evaluator wants every box of a dataset in memory as a dict, and does not say which
image a false box came from. This code is tested against it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from certify.data.classes import ClassMatch
from certify.data.dataset import Label, Sample
from detectors.boxes import PAIRS_AT_ONCE, Boxes, Flags, Floats, Ints
from detectors.detections import Detections

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
EVERY_CLASS = -1


@dataclass(frozen=True)
class Truth:
    """One image's labels in the model's terms: the counted `objects`, then the ignored ones."""

    objects: list[Label]
    boxes: Boxes
    labels: Ints
    is_region: Flags

    @property
    def object_boxes(self) -> Boxes:
        """The boxes of the counted objects."""
        return self.boxes[: len(self.objects)]

    @property
    def object_labels(self) -> Ints:
        """The model's label for each counted object."""
        return self.labels[: len(self.objects)]

    @staticmethod
    def of(sample: Sample, match: ClassMatch) -> "Truth":
        """Translate an image's labels. Those of classes that the model lacks are dropped."""
        objects, ignored = [], []
        for row in sample.labels:
            if match.counts(row):
                objects.append(row)
            elif row.name is None or row.name in match.labels or row.name in match.waived:
                ignored.append(row)
        rows = objects + ignored
        return Truth(
            objects,
            np.array([row.box for row in rows], np.float64).reshape(-1, 4),
            np.array([match.labels.get(row.name or "", EVERY_CLASS) for row in rows], np.int64),
            np.array([row.kind == "region" for row in rows], bool),
        )


@dataclass(frozen=True)
class Matches:
    """What became of each box. Boxes are ordered by image, and then by falling score.

    Attributes:
        image: The index of each box's image.
        scores: Its score.
        labels: Its label.
        true: Bit `n` is set if it matches a counted object at `IOU_THRESHOLDS[n]`.
        excused: The same for an ignored label. A box with neither bit is false.
    """

    image: Ints
    scores: Floats
    labels: Ints
    true: Ints
    excused: Ints

    def counts(self, images: int) -> tuple[Ints, Ints]:
        """Return the number of true boxes and of false boxes in each image, at IoU 0.5."""
        true, false = self.true & 1 == 1, (self.true | self.excused) & 1 == 0
        return np.bincount(self.image[true], None, images), np.bincount(
            self.image[false], None, images
        )


def match_boxes(
    outputs: Sequence[Detections], truths: Sequence[Truth], scored: Ints, most: int | None = None
) -> Matches:
    """Let each box in turn take its best free match, and an ignored label only if no other is left.

    Args:
        outputs: Each image's boxes.
        truths: Each image's labels.
        scored: Boxes with any other label are left out.
        most: Keep only this many boxes per image and class, those with the highest scores.
    """
    found = Detections.join(outputs)
    image = np.repeat(np.arange(len(outputs)), list(map(len, outputs)))
    order = np.flatnonzero(np.isin(found.labels, scored))
    order = order[np.lexsort((-found.scores[order], image[order]))]
    if most is not None:
        order = order[_rank_among_equals((image[order] << 32) + found.labels[order]) < most]
    found, image = found.take(order), image[order]

    owner = np.repeat(np.arange(len(truths)), [len(truth.labels) for truth in truths])
    boxes, labels, is_region = (
        np.concatenate([getattr(truth, name) for truth in truths])
        for name in ("boxes", "labels", "is_region")
    )
    ignored = _rank_among_equals(owner) >= np.array([len(t.objects) for t in truths])[owner]
    close = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
    for rows, columns in _candidates(found, image, Truth([], boxes, labels, is_region), owner):
        overlap = _coco_iou(found.boxes[rows], boxes[columns], is_region[columns])
        kept = overlap >= IOU_THRESHOLDS[0]
        close.append((rows[kept], columns[kept], overlap[kept]))
    rows, columns, overlap = map(np.concatenate, zip(*close, strict=True))
    best_first = np.lexsort((-columns, -overlap, ignored[columns], rows))
    rows, columns, overlap = rows[best_first], columns[best_first], overlap[best_first]
    won = _take_in_turn(rows, columns, overlap, is_region[columns])
    true, excused = (
        np.bincount(rows, won * kind, len(found)).astype(np.int64)
        for kind in (~ignored[columns], ignored[columns])
    )
    return Matches(image, found.scores, found.labels, true, excused)


def _take_in_turn(rows: Ints, columns: Ints, overlap: Floats, reusable: Flags) -> Ints:
    """For each pair of a box and a label, the thresholds at which it is a match, as bits."""
    reached = (1 << np.searchsorted(IOU_THRESHOLDS, overlap, "right")) - 1
    matched: dict[int, int] = {}
    taken: dict[int, int] = {}
    won = []
    pairs = zip(rows.tolist(), columns.tolist(), reached.tolist(), reusable.tolist(), strict=True)
    for row, column, bits, is_region in pairs:
        if bits := bits & ~matched.get(row, 0) & ~taken.get(column, 0):
            matched[row] = matched.get(row, 0) | bits
            if not is_region:
                taken[column] = taken.get(column, 0) | bits
        won.append(bits)
    return np.array(won, np.int64)


def _candidates(
    found: Detections, image: Ints, truth: Truth, owner: Ints
) -> Iterator[tuple[Ints, Ints]]:
    """The pairs of a box and a label that could match. `owner` is each label's image."""
    # An IoU of 0.5 puts the label's centre inside the box. To find those labels by bisection,
    # every image and class gets its own stretch of one long x axis.
    stretch = max(found.boxes.max(initial=0), truth.boxes.max(initial=0)) + 3
    classes = max(found.labels.max(initial=0), truth.labels.max(initial=0)) + 1
    anywhere = truth.is_region | (truth.labels == EVERY_CLASS)
    usual, others = np.flatnonzero(~anywhere), np.flatnonzero(anywhere)
    centres = (owner * classes + truth.labels) * stretch + truth.boxes[:, ::2].mean(axis=1)
    start = (image * classes + found.labels) * stretch
    left, right = start + found.boxes[:, 0] - 1, start + found.boxes[:, 2] + 1
    for rows, columns in _pairs_within(left, right, centres[usual]):
        yield rows, usual[columns]
    for rows, columns in _pairs_within(image, image, owner[others]) if len(others) else ():
        labels = truth.labels[others[columns]]
        applies = (labels == found.labels[rows]) | (labels == EVERY_CLASS)
        yield rows[applies], others[columns[applies]]


def _pairs_within(
    lows: Floats | Ints, highs: Floats | Ints, points: Floats | Ints
) -> Iterator[tuple[Ints, Ints]]:
    """The indices of each range and of each point in it, in blocks of bounded size."""
    order = np.argsort(points, kind="stable")
    first = np.searchsorted(points[order], lows)
    counts = np.searchsorted(points[order], highs, "right") - first
    ends = np.flatnonzero(np.diff(counts.cumsum() // PAIRS_AT_ONCE)) + 1
    for block in np.split(np.arange(len(lows)), ends):
        rows = np.repeat(block, counts[block])
        offsets = np.arange(len(rows)) - np.searchsorted(rows, rows)
        yield rows, order[first[rows] + offsets]


def _coco_iou(found: Boxes, true: Boxes, is_region: Flags) -> Floats:
    """The IoU of each pair of rows or, for a region, the share of the box that lies in it."""
    # COCO's boxes are a corner and a size. Its very steps give the same result at a threshold.
    found_wh, true_wh = found[:, 2:] - found[:, :2], true[:, 2:] - true[:, :2]
    far = np.minimum(found[:, :2] + found_wh, true[:, :2] + true_wh)
    sides = np.maximum(far - np.maximum(found[:, :2], true[:, :2]), 0)
    shared, own, other = (wh[:, 0] * wh[:, 1] for wh in (sides, found_wh, true_wh))
    return np.asarray(shared / np.where(is_region, own, own + other - shared))


def _rank_among_equals(keys: Ints) -> Ints:
    order = np.argsort(keys, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranks
