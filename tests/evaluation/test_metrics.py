import tracemalloc

import numpy as np
import pytest

import certify
from certify.data.classes import ClassMatch
from certify.data.dataset import Label, Sample
from certify.data.formats import read_dataset
from certify.defense.kinds import Kinds
from certify.defense.settings import Defense
from certify.evaluation import matching, metrics
from certify.evaluation.metrics import Tally, Truth
from certify.proof.threat import Threat
from detectors import Detections
from tests.support.coco_ap import coco_aps
from tests.support.shared import shared

MATCH = ClassMatch({"a": 0, "b": 1}, frozenset("ab"), frozenset({"misc"}))


def truth(labels):
    return Truth.of(Sample("x", "x", 100, 100, labels), MATCH)


@pytest.mark.parametrize("seed", range(6))
def test_average_precision_equals_pycocotools(seed, monkeypatch):
    monkeypatch.setattr(metrics, "_IMAGES_AT_ONCE", 3)
    monkeypatch.setattr(matching, "PAIRS_AT_ONCE", 50)
    rng = np.random.default_rng(seed)
    tally, truths, predictions = Tally(MATCH), [], []

    def boxes(count):
        corners = rng.integers(0, 12, (count, 2))
        return np.hstack([corners, corners + rng.integers(6, 14, (count, 2))]).astype(float)

    for _ in range(8):
        objects, count = rng.integers(0, 7), rng.choice([0, 5, 20, 350])
        truths.append(
            list(
                zip(
                    boxes(objects).tolist(),
                    rng.integers(0, 2, objects),
                    rng.random(objects) < 0.2,
                    strict=True,
                )
            )
        )
        found = Detections(boxes(count), rng.random(count).round(2), rng.integers(0, 3, count))
        predictions.append(list(zip(found.boxes.tolist(), found.labels, found.scores, strict=True)))
        tally.add(
            found,
            found,
            truth(
                [
                    Label("ab"[c], box, "region" if crowd else "object")
                    for box, c, crowd in truths[-1]
                ]
            ),
        )
    assert tally.average_precisions() == pytest.approx(coco_aps(truths, predictions))


@pytest.mark.parametrize(
    ("ignored", "box", "label", "false_boxes"),
    [
        (Label("a", (50, 50, 90, 90), "region"), [60, 60, 65, 65], 0, 0),
        (Label("a", (50, 50, 90, 90), "region"), [60, 60, 65, 65], 1, 1),
        (Label(None, (50, 50, 90, 90), "region"), [60, 60, 65, 65], 1, 0),
        (Label("a", (50, 50, 90, 90), "difficult"), [50, 50, 90, 88], 0, 0),
        (Label("a", (50, 50, 90, 90), "difficult"), [60, 60, 65, 65], 0, 1),
        (Label("misc", (50, 50, 90, 90)), [50, 50, 90, 88], 1, 0),
        (Label("not chosen", (50, 50, 90, 90)), [50, 50, 90, 88], 1, 1),
        (Label("not chosen", (0, 0, 1, 1)), [50, 50, 90, 88], 2, 0),  # a class that is not labelled
    ],
)
def test_what_excuses_a_box(ignored, box, label, false_boxes):
    tally, found = Tally(MATCH), Detections.of([box], [0.9], [label])
    tally.add(found, found, truth([ignored]))
    assert np.concatenate(tally.boxes).tolist() == [0, false_boxes]


def test_plain_ap50_equals_pycocotools_on_the_librarys_own_predictions(yolov8n, tmp_path):
    from ultralytics import YOLO

    data, count = shared("data/coco/annotations/instances_test.json"), 30
    report = certify.run(yolov8n, data, limit=count, config={"defense": {"lines": 1}}, out=tmp_path)
    samples, model = read_dataset(data).samples[:count], YOLO(shared("models/yolov8n.pt"))
    truths = [
        [(box, yolov8n.names.index(name), kind == "region") for name, box, kind, *_ in s.labels]
        for s in samples
    ]
    found = (
        model.predict(s.path, conf=0.001, device="cpu", verbose=False)[0].boxes for s in samples
    )
    predictions = [
        list(zip(b.xyxy.tolist(), b.cls.tolist(), b.conf.tolist(), strict=True)) for b in found
    ]
    by_iou = coco_aps(truths, predictions)
    assert report.plain.ap50 == pytest.approx(by_iou[0], abs=0.005)
    assert report.plain.ap50_95 == pytest.approx(np.mean(by_iou), abs=0.005)


def test_memory_does_not_grow_with_objects_times_boxes():
    corners = np.random.default_rng(0).uniform(0, 4000, (3000, 2))
    boxes = np.hstack([corners, corners + 20])
    crowd = truth([Label("a", tuple(box)) for box in boxes.tolist()])
    found = Detections(boxes, np.ones(3000), np.zeros(3000, np.int64))
    tracemalloc.start()
    assert metrics.count_boxes(found, crowd, np.array([0])) == (3000, 0)
    assert metrics.is_found(found, crowd, Threat(), Kinds(Defense())).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 3000 * 8 / 3
