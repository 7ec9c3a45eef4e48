"""The crops of one image that the rescorer learns from, each with its right answer."""

from dataclasses import dataclass

import numpy as np

from certify.defense.kinds import Kinds
from certify.defense.output import can_change_output
from certify.defense.passes import Passes
from certify.defense.rescorer.crops import crop_rects
from certify.defense.settings import Defense
from certify.evaluation.matching import EVERY_CLASS, Truth
from detectors.boxes import Boxes, Ints, area, intersection, iou
from detectors.detections import Detections

BACKGROUND = -2
_UNCLEAR = EVERY_CLASS
_BOXES_PER_IMAGE = 32
_UNPRUNED_WEIGHT = 5  # these boxes decide the precision, and are rare
_FRAGMENTS_PER_OBJECT = 2
_RANDOM_CROPS = 1
_LEAST_SIDE = 12


@dataclass(frozen=True)
class Examples:
    """Rectangles of an image, and for each a label of the detector or `BACKGROUND`."""

    rects: Ints
    answers: Ints

    def __add__(self, other: "Examples") -> "Examples":
        return Examples(
            np.vstack([self.rects, other.rects]), np.append(self.answers, other.answers)
        )


def from_detector(
    passes: Passes,
    truth: Truth,
    labels: list[int],
    defense: Defense,
    kinds: Kinds,
    rng: np.random.Generator,
) -> Examples:
    """A sample of the views' own boxes of these labels, as the rescorer will meet them.

    Weak boxes are included. A detector that was trained on this image makes few other mistakes.
    """
    seen = passes.seen
    rows = np.flatnonzero(np.isin(seen.found.labels, labels))
    if len(rows) > _BOXES_PER_IMAGE:
        unpruned = can_change_output(passes.whole, seen, defense, kinds)[rows]
        weights = np.where(unpruned, _UNPRUNED_WEIGHT, 1) * np.minimum(seen.found.scores[rows], 0.3)
        rows = rng.choice(rows, _BOXES_PER_IMAGE, replace=False, p=weights / weights.sum())
    found = seen.found.take(rows)
    return _usable(found.boxes, seen.rects[rows], _answers(found, truth))


def from_labels(
    truth: Truth, objects: Ints, image_wh: tuple[int, int], rng: np.random.Generator
) -> Examples:
    """These true objects, whole and cut at random, and a random crop that may be background."""
    frame = np.array([0, 0, *image_wh])
    boxes, views, answers = [], [], []
    for box, label in zip(truth.boxes[objects], truth.labels[objects], strict=True):
        boxes.append(box)
        views.append(frame)
        for side in rng.choice(4, _FRAGMENTS_PER_OBJECT, replace=False):
            fragment, view, opposite = box.copy(), frame.copy(), box[side ^ 2]
            cut = opposite + rng.uniform(0.25, 0.8) * (box[side] - opposite)
            fragment[side] = view[side] = round(cut)
            boxes.append(fragment)
            views.append(view)
        answers += [label] * (1 + _FRAGMENTS_PER_OBJECT)
    sizes = rng.uniform(0.1, 0.4, (_RANDOM_CROPS, 2)) * image_wh
    corners = rng.random((_RANDOM_CROPS, 2)) * (image_wh - sizes)
    drawn = np.hstack([corners, corners + sizes])
    is_empty = ~intersection(drawn, truth.boxes).any(axis=1)
    return _usable(
        np.vstack([*boxes, drawn]),
        np.vstack([*views, np.tile(frame, (_RANDOM_CROPS, 1))]),
        np.array([*answers, *np.where(is_empty, BACKGROUND, _UNCLEAR)], np.int64),
    )


def large_enough(truth: Truth) -> Ints:
    """The rows of the objects that have enough pixels to learn from."""
    boxes = truth.object_boxes
    return np.flatnonzero((boxes[:, 2:] - boxes[:, :2] >= _LEAST_SIDE).all(axis=1))


def _answers(found: Detections, truth: Truth) -> Ints:
    """The class of a true box that holds most of each box, preferably the box's own class."""
    if not len(truth.boxes) or not len(found):
        return np.full(len(found), BACKGROUND)
    holds = intersection(found.boxes, truth.boxes) / area(found.boxes)[:, None] >= 0.6
    overlap = iou(found.boxes, truth.boxes)
    agrees = (found.labels[:, None] == truth.labels) & (overlap > 0.15)
    held_by = truth.labels[(holds * (overlap + agrees)).argmax(axis=1)]
    otherwise = np.where(overlap.max(axis=1) > 0.35, _UNCLEAR, BACKGROUND)
    return np.asarray(np.where(holds.any(axis=1), held_by, otherwise))


def _usable(boxes: Boxes, views: Ints, answers: Ints) -> Examples:
    rects = crop_rects(boxes, views)
    keep = (answers != _UNCLEAR) & (rects[:, :2] < rects[:, 2:]).all(axis=1)
    return Examples(rects[keep], answers[keep])
