"""Stored evidence is reused for an equal identity, so boxes may change only with a new revision.

If a change to an adapter makes this fail, raise its entry in detectors/revisions.py. The next run
then prints the entry to add to boxes_by_revision.json. Never edit an existing entry.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from detectors import Crop, load
from detectors.revisions import REVISIONS
from tests.support.compare import sample_image
from tests.support.networks import tiny_huggingface, ultralytics_model
from tests.support.scenes import FACTORY

RECORDED = json.loads(Path(__file__).with_name("boxes_by_revision.json").read_text())
# Between machines, for x1 y1 x2 y2 score label. Transformers' resizing rounds differently on each.
TOLERANCE = [0.02] * 4 + [1e-4, 0]
WIDER = {"huggingface": [0.3] * 4 + [3e-4, 0]}


@pytest.fixture
def detector(family, request, tmp_path):
    def export():
        checkpoint = shutil.copy(request.getfixturevalue("yolo_file"), tmp_path)
        return ultralytics_model(checkpoint).export(format="onnx", simplify=False, imgsz=160)

    size = {"shortest_edge": 96, "longest_edge": 160}
    models = {
        "ultralytics": lambda: request.getfixturevalue("yolo_file"),
        "export": export,
        "torchvision": lambda: request.getfixturevalue("rcnn"),
        "huggingface": lambda: f"hf:{tiny_huggingface(tmp_path, size)}",
    }
    return load(FACTORY) if family == "factory" else load(models[family](), device="cpu")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("family", REVISIONS)
def test_boxes_change_only_with_the_revision(family, detector):
    image, revision = sample_image(), REVISIONS[family]
    assert detector.identity.libraries.get(f"{family} adapter", "1") == str(revision)
    crops = [Crop.whole(image), Crop(image[:, 333:], 333, 0, 640, 427)]
    crops.append(Crop(image[150:260], 0, 150, 640, 427))
    results = [found.best_first() for found in detector.detect(crops, 0.1)]
    tables = [np.column_stack([found.boxes, found.scores, found.labels]) for found in results]
    now = [{"count": len(rows), "best": rows[:3].round(5).tolist()} for rows in tables]
    key = f"{family} {revision}"
    assert key in RECORDED, f"add this entry: {json.dumps({key: now})}"
    for rows, then in zip(tables, RECORDED[key], strict=True):
        assert len(rows) == pytest.approx(then["count"], rel=0.02) and then["best"]
        for row in then["best"]:
            assert (np.abs(rows[:6] - row) <= WIDER.get(family, TOLERANCE)).all(axis=1).any()
