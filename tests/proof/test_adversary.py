"""A detector that does its worst whenever any trace of the patch reaches it.

It is honest on inputs that it saw on the clean image, and hostile on all others. The attack goes
through `DefendedDetector` at every certified position. The last test plants each fault that
breaks the proof, to show that this adversary would find it.
"""

import dataclasses
import itertools
import zlib
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from torchvision.ops import batched_nms

from certify import DefendedDetector
from certify import deployment as deployed
from certify.defense import admission, growing, views
from certify.defense import output as stage
from certify.defense.kinds import Kinds
from certify.defense.passes import run_passes
from certify.defense.rescorer import crops as rescorer_crops
from certify.defense.rescorer import rescoring
from certify.defense.rescorer.rescorer import Rescorer
from certify.defense.settings import Defense
from certify.proof import certificate, certifier, cover
from certify.proof.threat import LOCATIONS
from detectors import Detections, factory
from detectors.boxes import iou
from detectors.settings import DetectorSettings
from detectors.yolo.detector import Origin, Yolo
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
        self.adversary, self._places = adversary, {}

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
        """A crop spans the image one way; most of its pixels say where it lies the other."""
        height, width = image.shape[:2]
        if (width, height) not in self._places:
            windows = np.lib.stride_tricks.sliding_window_view(self.adversary.image, image.shape)
            self._places[width, height] = windows[:, :, 0]
        same = (self._places[width, height] == image).sum(axis=(2, 3, 4))
        return np.unravel_index(same.argmax(), same.shape)[::-1]


def as_yolo(adversary, letterbox):
    """The real YOLO adapter, with its resizing and padding, around a hostile network."""

    class Network:
        name, device = "adversary", "none"
        libraries = {}  # noqa: RUF012

        def map(self, inputs, finish):
            return [adversary.answer([pixels])[0] for pixels, _ in inputs]

    settings = DetectorSettings(imgsz=64)
    origin = Origin(list(AsFactory.names), "", settings, {})
    return Yolo(origin, settings, "fp32", letterbox, Network(), None)


def as_rescorer(adversary):
    """The real rescorer's cropping and sharing, around a network that rejects any touched crop."""
    honest = {}

    def run(crops):
        keys = [zlib.crc32(crop.tobytes()) for crop in crops]
        if not adversary.lies:
            honest.update({key: np.random.default_rng(key).uniform(-3, 2) for key in keys})
        return [np.array([honest.get(key, -20), 0], np.float32) for key in keys]

    rescorer = Rescorer.__new__(Rescorer)
    rescorer._run, rescorer._trust = run, torch.ones(1)
    rescorer.identity = SimpleNamespace(sha256="")
    rescorer.classes_of = lambda names: np.array([0, 0, -1])
    return rescorer


def attacks(admitted, defense):
    """What a hostile pass can return."""
    boxes, labels = admitted.boxes, admitted.labels
    sure = np.ones(len(boxes))
    yield NOTHING
    # Just enough of each witness to prune it, from each side, and strips that would outscore it.
    shares = [defense.prune_threshold + 1e-12, 0.1]
    if defense.tight_iou:  # shrunk or grown as far as still replaces a tight witness
        shares += [defense.tight_iou + 1e-12, 1 / defense.tight_iou - 1e-12]
    for side, share in itertools.product(range(4), shares):
        cut = boxes.copy()
        cut[:, side] = boxes[:, side ^ 2] + share * (boxes[:, side] - boxes[:, side ^ 2])
        outermost = [
            np.argsort(cut[:, side] * (1 if side > 1 else -1) + 1e6 * (labels != c))[0]
            for c in set(labels)
        ]
        yield (strips := Detections(cut, sure, labels).take(np.array(outermost, int)))
        if share == 0.1:  # too weak to be base boxes, but they could stand in for a witness
            yield dataclasses.replace(strips, scores=strips.scores * defense.base_threshold)
    # Slightly shifted, so that they must grow to cover a witness.
    yield Detections(
        OBJECTS + 0.25 * np.tile(OBJECTS[:, 2:] - OBJECTS[:, :2], 2), np.ones(2), LABELS
    )
    if defense.tight_iou:  # admitted but not tight, so that a box would grow to cover them
        wide = OBJECTS + 0.45 * (OBJECTS[:, 2:3] - OBJECTS[:, :1]) * [0, 0, 2, 0]
        yield Detections(wide, np.full(2, defense.tight_edge_threshold), LABELS)
    yield Detections(OBJECTS, np.ones(2), np.full(2, 2))  # rivals
    yield Detections.of([[0, 0, *SIZE]], [1], [2])  # a kite over everything
    yield Detections.of([[0, 0, *SIZE]], [defense.base_threshold], [2])  # and a weak one
    # Under the base threshold, so it must not prune.
    yield Detections.of([[0, 0, *SIZE]] * 2, [defense.base_threshold] * 2, [0, 1])
    broken = [[np.nan] * 4, [0, 0, np.inf, np.inf], [30, 22, 0, 0], [5, 5, 5, 5], [1e300] * 4]
    yield Detections.of(broken * 2, [1] * 10, [0] * 5 + [1] * 5).take(np.arange(10) % 5 != 1)
    yield Detections.of([broken[1], [0, 0, *SIZE]] * 2, [1, np.nan] * 2, [0, 0, 1, 1])
    specks = np.arange(12)[:, None] * [2, 0, 2, 0] + [0, 0, 1, 1]
    yield Detections.of(specks, np.ones(12), np.arange(12) % 2)


def is_found(row, output, defense, min_coverage=0, min_iou=0, patches=1):
    accepted = {LABELS[row]} if defense.match_class else {0, 1, 2}
    for group in defense.class_groups.values():
        if AsFactory.names[LABELS[row]] in group:
            accepted = set(map(AsFactory.names.index, group))
    true = OBJECTS[row]
    for box in output.boxes[np.isin(output.labels, list(accepted))]:
        shared, size = oracles.overlap(box, true), oracles.overlap(true, true)
        if shared > min_coverage * size and shared > min_iou * (
            size + oracles.overlap(box, box) - shared
        ):
            return True
    return False


def placements(patches, rng):
    spots = oracles.positions(SIZE, PATCH)
    if patches == 1:
        return [[spot] for spot in spots]
    # There are 600,000 pairs; test_certificate.py walks all the pairs of smaller images.
    return [[spots[a], spots[b]] for a, b in rng.integers(len(spots), size=(120, 2))]


def break_a_certificate(seed, settings, letterbox=None, **threat):
    """Returns the first broken certificate, or else how many attacks were withstood."""
    adversary = Adversary(seed)
    plain = as_yolo(adversary, letterbox) if letterbox else AsFactory(adversary)
    rescorer = as_rescorer(adversary) if "rescorer_weight" in settings else None
    defended = DefendedDetector(plain, {"defense": {"lines": 3, **settings}}, rescorer=rescorer)
    defense = defended.defense
    passes = run_passes(defended.detector, adversary.image, defense)
    if rescorer:
        passes = defended.rescoring.for_evidence(adversary.image, passes, defense)
    seen = passes.seen
    decided = oracles.certify(seen, OBJECTS, LABELS, defense, PATCH, AsFactory.names, **threat)
    tricks = list(
        attacks(stage.admit(seen, defense, Kinds(defense, AsFactory.names)).found, defense)
    )
    plays = [lies for t in tricks for lies in ((t, NOTHING), (NOTHING, t), (t, t))]
    if defense.views == "pairs":
        plays = plays[::10]  # each has four times the views
    withstood, tried = 0, set()
    for spots in placements(threat.get("patches", 1), adversary.rng):
        rows = [
            row
            for row, box in enumerate(OBJECTS)
            if decided[row][
                max(
                    (oracles.location_of(at, box, SIZE, PATCH) for at in spots), key=LOCATIONS.index
                )
            ]
        ]
        patched = adversary.image.copy()
        for x, y in spots:
            area = slice(max(y, 0), y + PATCH[1]), slice(max(x, 0), x + PATCH[0])
            patched[area] = adversary.image[area] ^ 128
        for lies in plays if rows else ():
            adversary.turn_hostile(*lies)
            output = defended(patched)
            for row in rows:
                if not is_found(row, output, defense, **threat):
                    return f"object {row} is hidden by patches at {spots}"
                withstood += 1
            # Where the same passes were touched before, every play would end as it did then.
            situation = (*rows, *adversary.touched)
            if situation in tried:
                break
            if lies is plays[-1]:
                tried.add(situation)
    return withstood


TIGHT = {"tight_iou": 0.85, "tight_edge_threshold": 0.7}
PUBLISHED = {"output_stage": "cluster", "prune_threshold": 0.6, "rival_penalty": 0}
RESCORED = {"rescorer_weight": 1}


@pytest.mark.parametrize(
    ("seed", "settings", "letterbox", "threat"),
    [
        (0, {}, None, {}),
        (1, {}, None, {"min_coverage": 0.35}),
        (15, {}, None, {"min_coverage": 0.65}),
        (16, RESCORED, None, {"min_coverage": 0.5}),
        (17, RESCORED | TIGHT, Letterbox(64, 64, 8), {"min_iou": 0.55}),
        (18, {"fine_cuts": "always", "lines": 2}, Letterbox(64, 64, 8), {}),
        (2, {"views": "mask", **PUBLISHED}, None, {"min_coverage": 0.2}),
        (3, {"match_class": False, "prune_threshold": 0.9}, None, {"min_coverage": 0.5}),
        (4, {}, Letterbox(64, 64, 8), {}),  # enlarged
        (5, {}, Letterbox(16, 16, 4), {"min_coverage": 0.2}),  # shrunk
        (6, {}, Letterbox(40, 40, None), {}),  # a fixed input
        (7, {"views": "mask"}, Letterbox(64, 64, 8), {}),
        (8, TIGHT, None, {"min_iou": 0.55}),
        (13, {"depth": 0.4, "lines": 4}, None, {}),
        (14, {"depth": 1}, Letterbox(64, 64, 8), {}),
        (12, {"rival_penalty": 1}, None, {}),
        (9, TIGHT, None, {"min_coverage": 0.3}),
        (10, {"class_groups": {"flying": ["a", "kite"]}}, None, {}),
        (11, {"views": "pairs"}, Letterbox(64, 64, 8), {"patches": 2}),
    ],
)
def test_no_certified_object_can_be_hidden(seed, settings, letterbox, threat):
    withstood = break_a_certificate(seed, settings, letterbox, **threat)
    assert isinstance(withstood, int), withstood
    assert withstood > 200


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
    def nms(found, kinds):
        tensors = map(torch.from_numpy, dataclasses.astuple(found))
        return found.take(batched_nms(*tensors, 0.05).numpy())

    patch.setattr(stage, "cluster", nms)
    return PUBLISHED, {"min_coverage": 0.35}


def cap_the_output(patch):
    def capped(*given):
        best = stage.merge(*given).best_first().take(slice(10))
        return stage.Defended(*dataclasses.astuple(best), best, NOTHING)

    patch.setattr(deployed, "merge", capped)


def let_nan_prune(patch):
    patch.setattr(Detections, "within", lambda self, width, height: self)
    prune = stage.prune
    patch.setattr(
        stage,
        "prune",
        lambda found, base, *rest: (
            NOTHING if np.isnan(base.boxes).any() else prune(found, base, *rest)
        ),
    )


def admit_by_the_base_pass(patch):
    def agreeing(whole, seen, *rest):
        return stage.merge(whole, seen.take(np.isin(seen.found.labels, whole.labels)), *rest)

    patch.setattr(deployed, "merge", agreeing)


def take_rivals_from_other_views(patch):
    strengths = admission.strengths

    def pooled(seen, *rest, **more):
        return strengths(dataclasses.replace(seen, view=0 * seen.view), *rest, **more)

    patch.setattr(admission, "strengths", pooled)
    return {"rival_penalty": 1}, {}


def prune_across_classes(patch):
    prune, as_one = stage.prune, Kinds(Defense(match_class=False))
    patch.setattr(stage, "prune", lambda found, base, tau, kinds: prune(found, base, tau, as_one))


def prune_across_groups(patch):
    prune_across_classes(patch)
    return {"class_groups": {"flying": ["a", "kite"]}}, {}


def keep_only_a_clusters_best(patch):
    def best(found, kinds):
        found = found.best_first()
        return found.take(np.unique(found.labels, return_index=True)[1])

    patch.setattr(stage, "cluster", best)
    return PUBLISHED, {"min_coverage": 0.35}


def deploy_another_depth(patch):
    patch.setattr(
        deployed,
        "run_passes",
        lambda detector, image, defense: run_passes(
            detector, image, defense.model_copy(update={"depth": 1})
        ),
    )
    return {"depth": 0.3}, {}


def deploy_a_higher_threshold(patch):
    stricter = Defense(inner_threshold=0.85, edge_threshold=0.85)
    patch.setattr(
        deployed, "merge", lambda whole, seen, _, kinds: stage.merge(whole, seen, stricter, kinds)
    )


def forget_that_pruning_shrinks(patch):
    coverage = certifier.guaranteed_coverage
    patch.setattr(
        certifier, "guaranteed_coverage", lambda boxes, true, tau: coverage(boxes, true, 1)
    )
    return {"prune_threshold": 0.6}, {"min_coverage": 0.6}


def grow_too_little(patch):
    least = growing._least_growth
    patch.setattr(growing, "_least_growth", lambda boxes, box, share: least(boxes, box, share / 2))
    return {}, {"min_coverage": 0.65}


def promote_a_weak_box_that_only_touches(patch):
    def absorb(loose, fixed, weak, tau, kinds, may_grow):
        touching = stage.prune_flags(weak, loose, 1e-9, kinds)
        left = stage.prune(loose, weak.take(touching), 1e-9, kinds)
        fixed = Detections.join([fixed, weak.take(touching)])
        return growing.absorb(left, fixed, NOTHING, tau, kinds, may_grow)

    patch.setattr(stage, "absorb", absorb)
    return {}, {"min_coverage": 0.35}


def absorb_across_classes(patch):
    as_one = Kinds(Defense(match_class=False))
    patch.setattr(stage, "absorb", lambda *given: growing.absorb(*given[:4], as_one, given[5]))


def grow_a_box_that_stands_in_for_a_tight_witness(patch):
    patch.setattr(stage, "absorb", lambda *given: growing.absorb(*given[:5], True))
    return TIGHT | {"edge_threshold": 0.6}, {"min_iou": 0.6}


def let_a_crops_context_cross_the_cut(patch):
    def whole_frame(boxes, rects):
        return rescorer_crops.crop_rects(boxes, np.tile((0, 0, *SIZE), (len(boxes), 1)))

    patch.setattr(rescoring, "crop_rects", whole_frame)
    return RESCORED, {}


def cap_the_rescorers_work_across_views(patch):
    def capped(seen, labels):
        chosen = rescorer_crops.candidates(seen, labels)
        return chosen & (np.cumsum(chosen) <= 24)

    patch.setattr(rescoring, "candidates", capped)
    return RESCORED | {"inner_threshold": 0.95, "edge_threshold": 0.95}, {}


def skip_boxes_that_another_class_covers(patch):
    as_one = Kinds(Defense(match_class=False))
    patch.setattr(
        rescoring, "can_change_output", lambda *given: stage.can_change_output(*given[:3], as_one)
    )
    return RESCORED | {"inner_threshold": 0.95, "edge_threshold": 0.95}, {}


def merge_tight_witnesses(patch):
    patch.setattr(stage, "keep_tight", lambda *given: NOTHING)
    return TIGHT, {"min_iou": 0.55}


def forget_that_a_tight_witness_can_be_replaced(patch):
    patch.setattr(certifier, "guaranteed_iou", lambda boxes, true, tight: iou(true, boxes))
    return TIGHT | {"tight_iou": 0.7}, {"min_iou": 0.65}


def let_two_witnesses_hide_a_patch_each(patch):
    def singly(views, *rest):
        cuts = np.hstack([views[:, :2].max(axis=0), views[:, 2:].min(axis=0)])
        return certificate.verdicts(cuts[None], *rest)[0]

    patch.setattr(cover, "pair_verdicts", singly)
    return {}, {"patches": 2}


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
        deploy_another_depth,
        forget_that_pruning_shrinks,
        miss_by_one_pixel,
        grow_too_little,
        promote_a_weak_box_that_only_touches,
        absorb_across_classes,
        grow_a_box_that_stands_in_for_a_tight_witness,
        let_a_crops_context_cross_the_cut,
        cap_the_rescorers_work_across_views,
        skip_boxes_that_another_class_covers,
        prune_across_groups,
        take_rivals_from_other_views,
        merge_tight_witnesses,
        forget_that_a_tight_witness_can_be_replaced,
        let_two_witnesses_hide_a_patch_each,
    ],
)
def test_the_adversary_finds_a_planted_fault(plant, monkeypatch):
    settings, threat = plant(monkeypatch) or ({}, {})
    settings = {"inner_threshold": 0.7, "edge_threshold": 0.7, **settings}
    # A fault of one pixel shows only where a deepest cut ends a location, as with the first seeds.
    seeds = (7, 9, *range(6))
    assert any(isinstance(break_a_certificate(seed, settings, **threat), str) for seed in seeds)
