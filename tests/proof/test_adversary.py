"""A detector that does its worst whenever any trace of the patch reaches it.

It is honest on inputs that it saw on the clean image, and hostile on all others. The attack goes
through `DefendedDetector` at every certified position. The last test plants each fault that
breaks the proof, to show that this adversary would find it.
"""

import dataclasses
import itertools
import zlib

import cv2
import numpy as np
import pytest
import torch
from torchvision.ops import batched_nms

from certify import DefendedDetector
from certify.defense import detector as deployed
from certify.defense import merge, views
from certify.defense.passes import run_passes
from certify.proof import certificate
from detectors import Detections, factory
from detectors.yolo.detector import Yolo
from detectors.yolo.letterbox import Letterbox
from tests.support import oracles

SIZE, PATCH = (30, 22), (4, 3)
OBJECTS = np.array([[2.5, 3, 15, 19], [19, 6.2, 28, 15]])
LABELS = np.array([0, 1])
NOTHING = Detections.join([])


class Adversary:
    """Speaks in image pixels. It is honest until `turn_hostile` is called."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.image = self.rng.integers(1, 255, (SIZE[1], SIZE[0], 3), dtype=np.uint8)
        self.honest = {}
        self.lies = None
        self.touched = []

    def turn_hostile(self, in_base_pass, in_views):
        self.lies, self.touched = (in_base_pass, in_views), []

    def answer(self, inputs):
        """One touched input corrupts its whole batch, as shared padding or a time limit would."""
        keys = [(pixels.shape, zlib.crc32(pixels.tobytes())) for pixels in inputs]
        if self.lies:
            self.touched.append(any(key not in self.honest for key in keys))
            if self.touched[-1]:
                return [self.lies[len(self.touched) > 1]] * len(keys)
        for key in keys:
            if key not in self.honest:
                boxes = OBJECTS + self.rng.normal(0, 0.8, OBJECTS.shape)
                self.honest[key] = Detections(boxes, self.rng.uniform(0.5, 0.95, 2), LABELS)
        return [self.honest[key] for key in keys]


class AsFactory:
    """A user's detector. It also scribbles on its input."""

    names = ("a", "b", "kite")

    def __init__(self, adversary):
        self.adversary = adversary

    def __call__(self, images):
        # A view of a larger array would show the hidden pixels too.
        answers = self.adversary.answer([i if i.base is None else i.base for i in images])
        shifts = [self._origin(image) for image in images]
        for image in images:
            image[:] = 0
        return [
            dataclasses.astuple(a.moved(-x, -y)) for a, (x, y) in zip(answers, shifts, strict=True)
        ]

    def _origin(self, image):
        """A crop lies against one of two corners; most of its pixels say which."""
        height, width = image.shape[:2]
        same = (self.adversary.image[:height, :width] == image).sum()
        other = (self.adversary.image[-height:, -width:] == image).sum()
        return (0, 0) if same >= other else (SIZE[0] - width, SIZE[1] - height)


def as_yolo(adversary, letterbox):
    """The real YOLO adapter, with its resizing and padding, around a hostile network."""

    class Network:
        name, device = "adversary", "none"
        libraries = {}  # noqa: RUF012

        def map(self, inputs, finish):
            return [adversary.answer([pixels])[0] for pixels, _ in inputs]

    return Yolo(list(AsFactory.names), "", "fp32", letterbox, Network(), None, {})


def attacks(admitted, defense):
    """What a hostile pass can return."""
    boxes, labels = admitted.boxes, admitted.labels
    sure = np.ones(len(boxes))
    yield NOTHING
    # Just enough of each witness to prune it, from each side, and strips that would outscore it.
    for side, share in itertools.product(range(4), (defense.prune_threshold + 1e-12, 0.1)):
        cut = boxes.copy()
        cut[:, side] = boxes[:, side ^ 2] + share * (boxes[:, side] - boxes[:, side ^ 2])
        outermost = [
            np.argsort(cut[:, side] * (1 if side > 1 else -1) + 1e6 * (labels != c))[0]
            for c in set(labels)
        ]
        yield Detections(cut, sure, labels).take(np.array(outermost, int))
    yield Detections.of([[0, 0, *SIZE]], [1], [2])  # a kite over everything
    # Under the base threshold, so it must not prune.
    yield Detections.of([[0, 0, *SIZE]] * 2, [defense.base_threshold] * 2, [0, 1])
    broken = [[np.nan] * 4, [0, 0, np.inf, np.inf], [30, 22, 0, 0], [5, 5, 5, 5], [1e300] * 4]
    yield Detections.of(broken * 2, [1] * 10, [0] * 5 + [1] * 5).take(np.arange(10) % 5 != 1)
    yield Detections.of([broken[1], [0, 0, *SIZE]] * 2, [1, np.nan] * 2, [0, 0, 1, 1])
    specks = np.arange(12)[:, None] * [2, 0, 2, 0] + [0, 0, 1, 1]
    yield Detections.of(specks, np.ones(12), np.arange(12) % 2)


def is_found(row, output, min_coverage, match_class):
    needed = min_coverage * oracles.overlap(OBJECTS[row], OBJECTS[row])
    return any(
        oracles.overlap(box, OBJECTS[row]) > needed and (label == LABELS[row] or not match_class)
        for box, label in zip(output.boxes, output.labels, strict=True)
    )


def break_a_certificate(seed, settings, letterbox=None, min_coverage=0.0):
    """Returns the first broken certificate, or else how many attacks were withstood."""
    adversary = Adversary(seed)
    plain = as_yolo(adversary, letterbox) if letterbox else AsFactory(adversary)
    defended = DefendedDetector(plain, {"defense": {"lines": 3, **settings}})
    defense = defended.defense
    seen = run_passes(defended.detector, adversary.image, defense).seen
    decided = oracles.certify(seen, OBJECTS, LABELS, defense, PATCH, min_coverage)
    tricks = list(attacks(merge.admit(seen, defense).found, defense))
    plays = [lies for t in tricks for lies in ((t, NOTHING), (NOTHING, t), (t, t))]
    withstood, tried = 0, set()
    for x, y in oracles.positions(SIZE, PATCH):
        rows = [
            row
            for row, box in enumerate(OBJECTS)
            if decided[row][oracles.location_of((x, y), box, SIZE, PATCH)]
        ]
        patched = adversary.image.copy()
        patched[max(y, 0) : y + PATCH[1], max(x, 0) : x + PATCH[0]] ^= 128
        for lies in plays if rows else ():
            adversary.turn_hostile(*lies)
            output = defended(patched)
            for row in rows:
                if not is_found(row, output, min_coverage, defense.match_class):
                    return f"object {row} is hidden by a patch at {x}, {y}"
                withstood += 1
            # Where the same passes were touched before, every play would end as it did then.
            situation = (*rows, *adversary.touched)
            if situation in tried:
                break
            if lies is plays[-1]:
                tried.add(situation)
    return withstood


@pytest.mark.parametrize(
    ("seed", "settings", "letterbox", "min_coverage"),
    [
        (0, {}, None, 0),
        (1, {}, None, 0.35),
        (2, {"views": "mask"}, None, 0.2),
        (3, {"match_class": False, "prune_threshold": 0.9}, None, 0.5),
        (4, {}, Letterbox(64, 64, 8), 0),  # enlarged
        (5, {}, Letterbox(16, 16, 4), 0.2),  # shrunk
        (6, {}, Letterbox(40, 40, None), 0),  # a fixed input
        (7, {"views": "mask"}, Letterbox(64, 64, 8), 0),
    ],
)
def test_no_certified_object_can_be_hidden(seed, settings, letterbox, min_coverage):
    withstood = break_a_certificate(seed, settings, letterbox, min_coverage)
    assert isinstance(withstood, int), withstood
    assert withstood > 500


def resize_before_cutting(patch):
    crops = views.Views.crops

    def blurred(self, image, masked):
        there_and_back = cv2.resize(cv2.resize(image, (64, 47)), SIZE)
        return crops(self, there_and_back, masked)

    patch.setattr(views.Views, "crops", blurred)


def normalise_over_the_whole_image(patch):
    crops = views.Views.crops
    patch.setattr(
        views.Views,
        "crops",
        lambda self, image, masked: crops(self, image - image.sum(dtype=np.uint8), masked),
    )


def share_a_batch(patch):
    def together(self, crops, floor):
        crops = list(crops)
        results = self._plain([crop.pixels.copy() for crop in crops])
        return [Detections.of(*r).moved(c.left, c.top) for r, c in zip(results, crops, strict=True)]

    patch.setattr(factory.Wrapped, "detect", together)


def suppress_across_views(patch):
    def nms(found, match_class):
        tensors = map(torch.from_numpy, dataclasses.astuple(found))
        return found.take(batched_nms(*tensors, 0.05).numpy())

    patch.setattr(merge, "cluster", nms)
    return 0.35


def cap_the_output(patch):
    patch.setattr(
        deployed, "merge", lambda *given: merge.merge(*given).best_first().take(slice(10))
    )


def let_nan_prune(patch):
    patch.setattr(Detections, "within", lambda self, width, height: self)
    prune = merge.prune
    patch.setattr(
        merge,
        "prune",
        lambda found, base, defense: (
            NOTHING if np.isnan(base.boxes).any() else prune(found, base, defense)
        ),
    )


def admit_by_the_base_pass(patch):
    def agreeing(whole, seen, defense):
        return merge.merge(whole, seen.take(np.isin(seen.found.labels, whole.labels)), defense)

    patch.setattr(deployed, "merge", agreeing)


def prune_across_classes(patch):
    prune = merge.prune
    patch.setattr(
        merge,
        "prune",
        lambda found, base, defense: prune(
            found, base, defense.model_copy(update={"match_class": False})
        ),
    )


def keep_only_a_clusters_best(patch):
    def best(found, match_class):
        found = found.best_first()
        return found.take(np.unique(found.labels, return_index=True)[1])

    patch.setattr(merge, "cluster", best)
    return 0.35


def deploy_a_higher_threshold(patch):
    stricter = {"inner_threshold": 0.85, "edge_threshold": 0.85}
    patch.setattr(
        deployed,
        "merge",
        lambda whole, seen, defense: merge.merge(whole, seen, defense.model_copy(update=stricter)),
    )


def forget_that_pruning_shrinks(patch):
    coverage = oracles.guaranteed_coverage
    patch.setattr(
        oracles,
        "guaranteed_coverage",
        lambda seen, boxes, labels, tau, match: coverage(seen, boxes, labels, 1, match),
    )
    return 0.6


def miss_by_one_pixel(patch):
    exact = certificate.unwitnessed_positions
    patch.setattr(
        certificate,
        "unwitnessed_positions",
        lambda *given: exact(*given) + np.array([1, 1, -1, -1]),
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "plant",
    [
        resize_before_cutting,
        normalise_over_the_whole_image,
        share_a_batch,
        suppress_across_views,
        cap_the_output,
        let_nan_prune,
        admit_by_the_base_pass,
        prune_across_classes,
        keep_only_a_clusters_best,
        deploy_a_higher_threshold,
        forget_that_pruning_shrinks,
        miss_by_one_pixel,
    ],
)
def test_the_adversary_finds_a_planted_fault(plant, monkeypatch):
    min_coverage = plant(monkeypatch) or 0
    settings = {"inner_threshold": 0.7, "edge_threshold": 0.7}
    assert any(
        isinstance(break_a_certificate(seed, settings, None, min_coverage), str)
        for seed in range(6)
    )
