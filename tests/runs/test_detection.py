import json
import shutil

import pytest
from pycocotools.coco import COCO

from certify import DefendedDetector
from certify.data.images import ImageFile
from certify.runs.detection import DetectionJob
from detectors import load
from tests.support.labelled import write
from tests.support.scenes import FACTORY, edit_json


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


def test_no_old_output_is_left_next_to_new_output(cli, scenes, tmp_path):
    out, seen = tmp_path / "out", []
    assert cli("detect", FACTORY, scenes.parent, "--out", out).code == 0
    job = DetectionJob.plan(scenes.parent, out)
    job.run(
        DefendedDetector(load(FACTORY)),
        lambda *_: seen.append(sorted(path.name for path in out.iterdir())),
    )
    assert seen[:2] == [[], ["scene00.png"]]


def test_the_unstamped_output_of_version_0_1_is_replaced(cli, scenes, tmp_path):
    out, source = tmp_path / "out", scenes.parent / "scene00.png"
    assert cli("detect", FACTORY, source, "--out", out).code == 0
    shutil.copy(source, out)
    assert cli("detect", FACTORY, source, "--out", out).code == 2
    edit_json(out / "images.json", lambda index: index.update(info={}))
    assert cli("detect", FACTORY, source, "--out", out).code == 0


def test_input_is_never_overwritten(cli, scenes):
    for source in (scenes.parent, scenes.parent / "scene00.png"):
        outcome = cli("detect", FACTORY, source, "--out", scenes.parent)
        assert (outcome.code, "among the input" in outcome.err) == (2, True)


@pytest.mark.parametrize("name", ["junk.mp4", "junk.jpg", "junk.txt"])
def test_an_unreadable_source_is_named(name, cli, tmp_path):
    outcome = cli("detect", FACTORY, write(tmp_path / name, "junk"), "--out", tmp_path / "out")
    assert (outcome.code, f"{name}: not a" in outcome.err) == (2, True)
