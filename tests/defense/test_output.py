import tracemalloc

import numpy as np
import pytest
from sklearn.cluster import DBSCAN

from certify import DefendedDetector, InputError
from certify.defense import output as stage
from certify.defense.admission import strengths
from certify.defense.clustering import cluster
from certify.defense.kinds import Kinds
from certify.defense.settings import Defense
from certify.defense.views import ViewBoxes, plan_views
from detectors import Detections
from detectors import boxes as geometry
from detectors.boxes import iou
from tests.support.oracles import half_planes, overlap
from tests.support.scenes import Blocks


def random_boxes(rng, count, spread=60, largest=40):
    corners = rng.uniform(0, spread, (count, 2))
    boxes = np.hstack([corners, corners + rng.uniform(1, largest, (count, 2))])
    return Detections(boxes, rng.uniform(0.7, 1, count), rng.integers(0, 2, count))


@pytest.mark.parametrize("match_class", [True, False])
@pytest.mark.parametrize("seed", range(8))
def test_clusters_equal_dbscans(seed, match_class, monkeypatch):
    monkeypatch.setattr(geometry, "PAIRS_AT_ONCE", 100)
    found = random_boxes(np.random.default_rng(seed), 50)
    distance = np.array(
        [
            [1 - overlap(a, b) / min(overlap(a, a), overlap(b, b)) for a in found.boxes]
            for b in found.boxes
        ]
    )
    if match_class:
        distance[found.labels[:, None] != found.labels] = 1
    groups = DBSCAN(eps=0.1, min_samples=1, metric="precomputed").fit_predict(distance)
    members = [found.take(groups == group) for group in set(groups)]
    expected = [[*m.boxes[:, :2].min(0), *m.boxes[:, 2:].max(0), m.scores.max()] for m in members]

    clustered = cluster(found, Kinds(Defense(match_class=match_class)))
    assert sorted(np.column_stack([clustered.boxes, clustered.scores]).tolist()) == sorted(expected)


@pytest.mark.parametrize("seed", range(4))
def test_pruning_equals_a_double_loop(seed, monkeypatch):
    monkeypatch.setattr(geometry, "PAIRS_AT_ONCE", 100)
    rng = np.random.default_rng(seed)
    admitted, base = random_boxes(rng, 60), random_boxes(rng, 20)
    kept = [
        not any(
            overlap(box, b) >= 0.6 * overlap(box, box) for b in base.boxes[base.labels == label]
        )
        for box, label in zip(admitted.boxes, admitted.labels, strict=True)
    ]
    assert stage.prune(admitted, base, 0.6, Kinds(Defense())).equals(admitted.take(np.array(kept)))


@pytest.mark.parametrize(("side", "line", "admitted"), [
    ("left", 35, True), ("left", 36, False), ("right", 65, True), ("right", 64, False),
    ("top", 15, True), ("top", 25, False), ("bottom", 35, True), ("bottom", 30, False),
])  # fmt: skip
def test_a_box_at_the_cut_needs_the_edge_threshold(side, line, admitted):
    views = half_planes(100, 100, [(side, line)])
    seen = ViewBoxes.gather(views, [Detections.of([[40, 20, 60, 30]], [0.6], [0])])
    assert len(stage.admit(seen, Defense(), Kinds(Defense())).found) == admitted


@pytest.mark.parametrize("base_count", [0, 25_000])
def test_a_flood_of_boxes_neither_exhausts_memory_nor_removes_a_clean_views_box(base_count):
    rng = np.random.default_rng(0)
    honest = [900, 900, 950, 950]

    def flooding(images):
        shape = images[0].shape[:2]
        if shape == (1000, 952):  # the view that hides the rightmost strip
            return [([honest], [0.66], [0])]
        flood = random_boxes(rng, base_count if shape == (1000, 1000) else 25_000, 40, 2)
        return [(flood.boxes, flood.scores, flood.labels)]

    flooding.names = ["a", "b"]
    defended = DefendedDetector(flooding, {"defense": {"lines": 20}})
    tracemalloc.start()
    output = defended(np.zeros((1000, 1000, 3), np.uint8))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert honest in output.boxes.tolist()
    assert peak < 200e6


def test_boxes_are_clipped_to_the_image_and_not_to_the_view():
    def spilling(images):
        return [
            ([[-5, 2, 500, 8]], [0.9], [0])
            if images[0].shape == (20, 15, 3) and images[0][0, 0, 0]
            else ([], [], [])
        ]

    spilling.names = ["a"]
    image = np.zeros((20, 30, 3), np.uint8)
    image[0, 0] = 1
    output = DefendedDetector(spilling, {"defense": {"lines": 1}})(image)
    assert output.boxes.tolist() == [[0, 2, 30, 8]]
    assert output.recovered.tolist() == [True]
    assert output.alert is False


@pytest.mark.parametrize(
    "image", [np.zeros((8, 8, 3)), np.zeros((8, 8), np.uint8), np.zeros((0, 8, 3), np.uint8)]
)
def test_other_arrays_are_refused(image):
    with pytest.raises(InputError, match="uint8 RGB"):
        DefendedDetector(Blocks())(image)


def test_a_one_pixel_image_has_no_views():
    assert len(DefendedDetector(Blocks())(np.full((1, 1, 3), 255, np.uint8))) == 3


def test_the_rival_penalty_equals_a_search_of_each_view(monkeypatch):
    monkeypatch.setattr("detectors.boxes.PAIRS_AT_ONCE", 200)
    rng, defense = np.random.default_rng(0), Defense(lines=2, rival_penalty=0.3)
    views = plan_views(1000, 1000, defense, None)
    per_view, expected = [], []
    for count in rng.choice([0, 1, 30], len(views)):
        corners = rng.integers(0, 6, (count, 2))
        boxes = np.hstack([corners, corners + rng.integers(8, 14, (count, 2))])
        per_view.append(found := Detections.of(boxes, rng.random(count), rng.integers(0, 3, count)))
        rivals = (iou(found.boxes, found.boxes) > 0.6) & (found.labels[:, None] != found.labels)
        best = (rivals * found.scores * (found.scores > 0.1)).max(axis=1, initial=0)
        expected += (found.scores - 0.3 * best).tolist()
    seen = ViewBoxes.gather(views, per_view)
    assert strengths(seen, defense, Kinds(defense)).tolist() == expected
    assert expected != seen.found.scores.tolist()


def test_weak_boxes_in_every_view_do_not_swell_the_search_for_rivals():
    rng = np.random.default_rng(0)
    defense = Defense(lines=100, rival_penalty=0.3)
    views = plan_views(1000, 1000, defense, None)
    weak = [random_boxes(rng, 300) for _ in range(len(views))]
    for index, found in enumerate(weak):
        found.scores[int(index % 7 == 0) :] = 0.2
    seen = ViewBoxes.gather(views, weak)
    tracemalloc.start()
    admitted = stage.admit(seen, defense, Kinds(defense))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(admitted.found) > 50 and peak < 30e6
