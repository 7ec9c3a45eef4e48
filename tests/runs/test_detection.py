import json

import cv2
import numpy as np
import pytest
from pycocotools.coco import COCO

from certify.data.images import ImageFile
from tests.support.labelled import write
from tests.support.scenes import FACTORY


def test_a_folder_gives_pictures_and_coco_results(cli, scenes, tmp_path):
    out = tmp_path / "out"
    # No base box passes this threshold, so every box is a recovered one.
    config = write(tmp_path / "c.yaml", "defense: {base_threshold: 0.99}")
    assert cli("detect", FACTORY, scenes.parent, "--config", config, "--out", out).code == 0
    results = COCO(out / "images.json").loadRes(str(out / "results.json"))
    boxes = results.imgToAnns[1]
    assert [(box["category"], box["recovered"]) for box in boxes] == [
        ("red", True),
        ("green", True),
    ]
    assert boxes[0]["bbox"] == json.loads(scenes.read_text())["annotations"][0]["bbox"]
    x, y = map(int, boxes[0]["bbox"][:2])
    assert ImageFile.read(out / "scene00.png").decode()[y + 30, x].tolist() == [255, 149, 0]

    assert cli("detect", FACTORY, scenes.parent / "scene00.png", "--out", out).code == 0
    assert ImageFile.read(out / "scene00.png").decode()[y + 30, x].tolist() == [86, 180, 233]


def test_a_video_gives_a_video(cli, tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "in.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 7, (96, 64))
    for step in range(3):
        frame = np.zeros((64, 96, 3), np.uint8)
        frame[16:48, 16 * step : 16 * step + 32, 2] = 255
        writer.write(frame)
    writer.release()
    assert cli("detect", FACTORY, tmp_path / "in.avi", "--out", tmp_path / "out").code == 0
    boxes = json.loads((tmp_path / "out/results.json").read_text())
    assert [box["category"] for box in boxes] == ["red"] * 3
    assert [box["bbox"][0] for box in boxes] == pytest.approx([0, 16, 32], abs=1)
    written = cv2.VideoCapture(str(tmp_path / "out/in.mp4"))
    assert (written.get(cv2.CAP_PROP_FRAME_COUNT), written.get(cv2.CAP_PROP_FPS)) == (3, 7)


def test_input_is_never_overwritten(cli, scenes):
    for source in (scenes.parent, scenes.parent / "scene00.png"):
        outcome = cli("detect", FACTORY, source, "--out", scenes.parent)
        assert (outcome.code, "among the input" in outcome.err) == (2, True)


@pytest.mark.parametrize("name", ["junk.mp4", "junk.jpg", "junk.txt"])
def test_an_unreadable_source_is_named(name, cli, tmp_path):
    outcome = cli("detect", FACTORY, write(tmp_path / name, "junk"), "--out", tmp_path / "out")
    assert (outcome.code, f"{name}: not a" in outcome.err) == (2, True)
