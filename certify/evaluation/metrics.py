"""Results on clean images: which objects are found, precision, recall and average precision."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from certify.data.classes import ClassMatch
from certify.defense.kinds import Kinds
from certify.evaluation.matching import IOU_THRESHOLDS, match_boxes
from certify.evaluation.matching import Truth as Truth
from certify.proof.threat import Threat
from detectors.boxes import Boxes, Flags, Floats, Ints, area, intersection, iou, rows_at_once
from detectors.detections import Detections

AP_BOXES_PER_CLASS = 100
_IMAGES_AT_ONCE = 100
_RECALLS = np.linspace(0, 1, 101)


def finding(
    output: Detections, objects: Boxes, labels: Ints, threat: Threat, kinds: Kinds
) -> Flags:
    """Return whether each box (column) is what a certificate promises for each object (row)."""
    if threat.min_iou:
        finds = iou(objects, output.boxes) > threat.min_iou
    else:
        finds = intersection(objects, output.boxes) / area(objects)[:, None] > threat.min_coverage
    return finds & kinds.same(labels, output.labels)


def is_found(output: Detections, truth: Truth, threat: Threat, kinds: Kinds) -> Flags:
    """Return for each counted object whether some box detects it, as the claim defines that."""
    found, step = np.zeros(len(truth.objects), bool), rows_at_once(max(len(output), 1))
    for start in range(0, len(found), step):
        rows = slice(start, start + step)
        objects, labels = truth.object_boxes[rows], truth.object_labels[rows]
        found[rows] = finding(output, objects, labels, threat, kinds).any(axis=1)
    return found


def count_boxes(output: Detections, truth: Truth, scored_labels: Ints) -> tuple[int, int]:
    """Return the number of true boxes and of false boxes in one image."""
    true, false = match_boxes([output], [truth], scored_labels).counts(1)
    return int(true[0]), int(false[0])


class Tally:
    """Gathers one detector's clean results over a dataset. Add every image before reading them."""

    def __init__(self, match: ClassMatch) -> None:
        self._scored = np.array(match.scored_labels)
        self._waiting: list[tuple[Detections, Detections, Truth]] = []
        self._counts: list[tuple[Ints, Ints]] = []
        self._ranked: list[tuple[Floats, NDArray[np.int32]]] = []
        self._objects: list[Ints] = []

    def add(self, output: Detections, with_tail: Detections, truth: Truth) -> None:
        """Add one image.

        Args:
            output: Its boxes at the deployed thresholds.
            with_tail: The same with the low scores that average precision needs.
            truth: Its labels.
        """
        if len(self._waiting) == _IMAGES_AT_ONCE:
            self._match_waiting()
        self._waiting.append((output, with_tail, truth))
        self._objects.append(truth.object_labels)

    @cached_property
    def boxes(self) -> tuple[Ints, Ints]:
        """The number of true boxes and of false boxes in each image, at IoU 0.5."""
        self._match_waiting()
        true, false = map(np.concatenate, zip(*self._counts, strict=True))
        return true, false

    @property
    def precision(self) -> float | None:
        """The share of the output boxes that are true, or None if there are none."""
        true, false = (int(counts.sum()) for counts in self.boxes)
        return true / (true + false) if true + false else None

    def average_precisions(self) -> list[float]:
        """Return the mean over the classes of the average precision, at each IoU threshold."""
        self._match_waiting()
        scores, outcomes = map(np.concatenate, zip(*self._ranked, strict=True))
        labels, true, excused = outcomes[np.lexsort((-scores, outcomes[:, 0]))].T
        classes, counts = np.unique(np.concatenate(self._objects), return_counts=True)
        by_class = [slice(*np.searchsorted(labels, [label, label + 1])) for label in classes]

        def mean_at(bit: int) -> float:
            hits, kept = true & bit > 0, excused & bit == 0
            each = (hits[rows][kept[rows]] for rows in by_class)
            return float(np.mean(list(map(_average_precision, each, counts))))

        return [mean_at(1 << place) for place in range(len(IOU_THRESHOLDS))]

    def _match_waiting(self) -> None:
        if not self._waiting:
            return
        outputs, tails, truths = zip(*self._waiting, strict=True)
        self._waiting = []
        self._counts.append(match_boxes(outputs, truths, self._scored).counts(len(truths)))
        ranked = match_boxes(tails, truths, self._scored, AP_BOXES_PER_CLASS)
        outcomes = np.stack([ranked.labels, ranked.true, ranked.excused], axis=1, dtype=np.int32)
        self._ranked.append((ranked.scores, outcomes))


def _average_precision(true: Flags, objects: int) -> float:
    # Precision peaks only at true boxes, so the others need not be looked at.
    hits = np.arange(1, true.sum() + 1)
    precision = np.append(hits / (np.flatnonzero(true) + 1), 0)
    best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
    return float(best_from_here[np.searchsorted(hits / objects, _RECALLS)].mean())
