"""Clean-image matching and AP50, by COCO's rules.

pycocotools' evaluator wants every box of a dataset in memory as a dict, and does not say which
image a miss came from. This works image by image, and is tested against it.
"""

from dataclasses import dataclass

import numpy as np
from pycocotools import mask as coco

from certify.data.classes import ClassMatch
from certify.data.dataset import Label, Sample
from certify.defense.kinds import Kinds
from certify.proof.threat import Threat
from detectors.boxes import Boxes, Flags, Floats, Ints, area, intersection, iou
from detectors.detections import Detections

MATCH_IOU = 0.5
AP_BOXES_A_CLASS = 100
EVERY_CLASS = -1
TRUE, FALSE, EXCUSED = 1, 0, -1


@dataclass(frozen=True)
class Truth:
    """One image's labels in the model's terms: the counted `objects`, then the ignored ones."""

    objects: list[Label]
    boxes: Boxes
    labels: Ints
    is_region: Flags

    @property
    def object_boxes(self) -> Boxes:
        return self.boxes[: len(self.objects)]

    @property
    def object_labels(self) -> Ints:
        return self.labels[: len(self.objects)]

    @staticmethod
    def of(sample: Sample, match: ClassMatch) -> "Truth":
        objects = [label for label in sample.labels if match.counts(label)]
        excusing = {None, *match.labels, *match.waived}
        rows = objects + [
            row for row in sample.labels if row.name in excusing and not match.counts(row)
        ]
        labels = [match.labels.get(row.name or "", EVERY_CLASS) for row in rows]
        return Truth(
            objects,
            np.array([row.box for row in rows], np.float64).reshape(-1, 4),
            np.array(labels, np.int64),
            np.array([row.kind == "region" for row in rows], bool),
        )


def finding(
    output: Detections, objects: Boxes, labels: Ints, threat: Threat, kinds: Kinds
) -> Flags:
    """(objects, boxes): whether each box is what a certificate would promise for each object."""
    if threat.min_iou:
        finds = iou(objects, output.boxes) > threat.min_iou
    else:
        finds = intersection(objects, output.boxes) / area(objects)[:, None] > threat.min_coverage
    return finds & kinds.same(labels, output.labels)


def is_found(output: Detections, truth: Truth, threat: Threat, kinds: Kinds) -> Flags:
    return np.asarray(
        finding(output, truth.object_boxes, truth.object_labels, threat, kinds).any(axis=1)
    )


def judge(ranked: Detections, truth: Truth) -> Ints:
    """TRUE, FALSE or EXCUSED for each box. `ranked` is in order of falling score."""
    outcome = np.full(len(ranked), FALSE)
    if not len(ranked) or not len(truth.boxes):
        return outcome
    overlap = coco.iou(_xywh(ranked.boxes), _xywh(truth.boxes), truth.is_region.astype(np.uint8))
    same_class = (ranked.labels[:, None] == truth.labels) | (truth.labels == EVERY_CLASS)
    rows, columns = np.nonzero(same_class & (overlap >= MATCH_IOU))
    ignored = columns >= len(truth.objects)
    # Each box in turn takes its best free match, and an ignored one only if no other is left.
    order = np.lexsort((-columns, -overlap[rows, columns], ignored, rows))
    taken: set[int] = set()
    matched: dict[int, int] = {}
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if row not in matched and column not in taken:
            matched[row] = TRUE if column < len(truth.objects) else EXCUSED
            if not truth.is_region[column]:
                taken.add(column)
    outcome[list(matched)] = list(matched.values())
    return outcome


class Tally:
    """Gathers one detector's clean results over a dataset."""

    def __init__(self, match: ClassMatch) -> None:
        self._scored = np.array(match.scored_labels)
        self._ranked: list[tuple[Floats, Ints, Flags]] = []
        self._objects: list[Ints] = []
        self.true_boxes: list[int] = []
        self.false_boxes: list[int] = []

    def add(self, output: Detections, with_tail: Detections, truth: Truth) -> None:
        """`output` is at the deployed thresholds; `with_tail` adds the low scores that AP needs."""
        true, false = count_boxes(output, truth, self._scored)
        self.true_boxes.append(true)
        self.false_boxes.append(false)
        ranked = _ranked(with_tail, self._scored)
        ranked = ranked.take(_rank_within_class(ranked.labels) < AP_BOXES_A_CLASS)
        outcome = judge(ranked, truth)
        kept = outcome != EXCUSED
        self._ranked.append((ranked.scores[kept], ranked.labels[kept], outcome[kept] == TRUE))
        self._objects.append(truth.object_labels)

    @property
    def precision(self) -> float | None:
        """The share of the output boxes that are true, or None if there are none."""
        true, false = sum(self.true_boxes), sum(self.false_boxes)
        return true / (true + false) if true + false else None

    def ap50(self) -> float:
        scores, labels, true = (
            np.concatenate(column) for column in zip(*self._ranked, strict=True)
        )
        order = np.argsort(-scores, kind="stable")
        labels, true = labels[order], true[order]
        classes, counts = np.unique(np.concatenate(self._objects), return_counts=True)
        return float(
            np.mean(
                [
                    _average_precision(true[labels == c], n)
                    for c, n in zip(classes, counts, strict=True)
                ]
            )
        )


def count_boxes(output: Detections, truth: Truth, scored_labels: Ints) -> tuple[int, int]:
    """The true and the false ones."""
    outcome = judge(_ranked(output, scored_labels), truth)
    return int((outcome == TRUE).sum()), int((outcome == FALSE).sum())


def _ranked(found: Detections, scored_labels: Ints) -> Detections:
    return found.take(np.isin(found.labels, scored_labels)).best_first()


def _average_precision(true: Flags, objects: int) -> float:
    hits = np.cumsum(true)
    precision = np.append(hits / np.arange(1, len(hits) + 1), 0)
    best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
    return float(best_from_here[np.searchsorted(hits / objects, np.linspace(0, 1, 101))].mean())


def _rank_within_class(labels: Ints) -> Ints:
    order = np.argsort(labels, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return ranks


def _xywh(boxes: Boxes) -> Boxes:
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
