import json
import shutil

import pytest

import certify
from certify.evaluation.file_names import file_name
from certify.evaluation.percentages import lower_bound, percent, upper_bound
from tests.support.labelled import write
from tests.support.scenes import FACTORY, edit_json, make_scenes


def test_the_claim_opens_with_the_result(finished):
    claim = certify.rederive(finished).claim
    assert claim.statement.startswith("33.3% of the labelled objects (6 of 18) in 6 images")
    assert "upright square" in claim.statement
    assert "fits inside" in " ".join(claim.conditions)


def test_a_mapping_that_changes_a_class_is_named(tmp_path):
    data = make_scenes(tmp_path / "data", count=1, names=["RED", "cake", "blue"])
    report = certify.run(FACTORY, data, config={"class_map": {"cake": "green"}}, out=tmp_path / "r")
    assert report.data.remapped == {"cake": "green"}
    assert "cake as green" in report.claim.statement


def test_keys_left_out_of_a_config_stay_as_the_run_had_them(scenes, tmp_path):
    ran = {"defense": {"lines": 8, "match_class": False}, "threat": {"patch": "30px"}}
    before = certify.run(FACTORY, scenes, config=ran, limit=1, out=tmp_path / "run").config
    for version in ("", "format: 1\n"):
        change = write(tmp_path / "c.yaml", version + "defense: {edge_threshold: 0.9}\nthreat:")
        after = certify.rederive(tmp_path / "run", config=change).config
        assert after.defense == before.defense.model_copy(update={"edge_threshold": 0.9})
        assert after.threat == before.threat


def test_identical_images_are_one_sample(tmp_path):
    data = make_scenes(tmp_path / "data", count=1)
    once = certify.run(FACTORY, data, out=tmp_path / "run")

    def copy(labels):
        for n in range(1, 30):
            shutil.copy(data.with_name("scene00.png"), data.with_name(f"{n}.png"))
            labels["images"].append({"id": n, "file_name": f"{n}.png"})
            labels["annotations"] += [
                a | {"image_id": n, "id": 3 * n + a["id"]} for a in labels["annotations"][:3]
            ]

    edit_json(data, copy)
    copied = certify.run(FACTORY, data, out=tmp_path / "run")
    assert (copied.data.images, copied.data.distinct_images) == (30, 1)
    assert copied.certified.far.interval == pytest.approx(once.certified.far.interval)
    assert copied.defended.precision_interval == pytest.approx(once.defended.precision_interval)


def test_shared_files_name_no_folder(tmp_path, monkeypatch):
    home = tmp_path / "secret client"
    make_scenes(home / "set/images/val", count=1).unlink()
    write(home / "set/labels/val/scene00.txt", "0 .3 .5 .4 .5")
    write(home / "set/data.yaml", json.dumps({"val": "images/val", "names": ["red"]}))
    certify.run(FACTORY, home / "set/data.yaml", out=home / "run")
    for path in (home / "run").iterdir():
        if path.name != "evidence.sqlite":
            assert "secret client" not in path.read_text(), path
            assert "tests/support" not in path.read_text(), path


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("/home/a b/best.pt", "best.pt"),
        ("../private/mine.py:make", "mine.py:make"),
        ("torchvision:fasterrcnn_resnet50_fpn", "torchvision:fasterrcnn_resnet50_fpn"),
        ("torchvision:ssd300_vgg16@/home/a/w.pth", "torchvision:ssd300_vgg16@w.pth"),
        ("hf:facebook/detr-resnet-50", "hf:facebook/detr-resnet-50"),
        ("hf:/home/a/detr/", "hf:detr"),
        ("hf:~/detr", "hf:detr"),
        ("a Blocks object", "a Blocks object"),
    ],
)
def test_file_name(source, name):
    assert file_name(source) == name


def test_bounds_are_rounded_outward():
    assert " ".join(map(lower_bound, (0.00002, 0.2999, 0.29, 1))) == "0.0% 29.9% 29.0% 100.0%"
    assert " ".join(map(upper_bound, (0, 0.2901, 0.29, 0.9991))) == "0.0% 29.1% 29.0% 100.0%"
    assert " ".join(map(percent, (0, 0.00002, 0.9999, 1))) == "0.0% <0.1% 99.9% 100.0%"
