"""The rescorer, with a tiny seeded DINOv2, through every command that takes one."""

import json
import shutil
import zlib

import numpy as np
import pytest
import torch

import certify
from certify.config import load_config
from certify.data.formats import read_dataset
from certify.data.images import ImageFile
from certify.defense.kinds import Kinds
from certify.defense.output import merge
from certify.defense.passes import run_passes
from certify.defense.rescorer.rescorer import Rescorer
from certify.evaluation.model import read_report
from certify.training.rescorer.training import train_rescorer
from detectors import as_detector
from tests.support.networks import tiny_dinov2
from tests.support.scenes import Blocks, edit_json, make_scenes
from tests.support.vectors import read_checked

MODEL = f"{__file__}:Dreamer"
CONFIG = {"defense": {"lines": 5}}


class Dreamer(Blocks):
    """In some views it also reports a green block where there is none."""

    def _detect(self, image):
        boxes, scores, labels = super()._detect(image)
        rng = np.random.default_rng(zlib.crc32(image.tobytes()))
        corner = image[-16:, -16:]
        if image.shape[:2] != (120, 160) and corner.max() < 200 and rng.random() < 0.4:
            height, width = image.shape[:2]
            box = [width - 16, height - 16, width, height]
            return [*boxes, box], [*scores, rng.uniform(0.6, 0.75)], [*labels, 1]
        return boxes, scores, labels


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rescorer")
    train_rescorer(
        as_detector(Dreamer()),
        read_dataset(make_scenes(folder / "train", count=30, seed=1)),
        folder / "rescorer.safetensors",
        load_config(CONFIG),
        backbone=tiny_dinov2(folder / "dino"),
        detector_images=12,
    )
    return folder


@pytest.fixture(scope="module")
def rescorer(folder):
    return Rescorer(folder / "rescorer.safetensors", "cpu")


@pytest.fixture
def image(scenes):
    return ImageFile.read(scenes.parent / "scene00.png").decode()


def test_it_removes_false_boxes_and_keeps_the_certificates(rescorer, scenes, tmp_path):
    before = certify.run(MODEL, scenes, config=CONFIG, out=tmp_path)
    after = certify.run(MODEL, scenes, config=CONFIG, rescorer=rescorer, out=tmp_path)
    assert after.defended.precision > before.defended.precision + 0.1
    assert after.certified.close.certified >= before.certified.close.certified > 0
    assert after.provenance.rescorer.sha256 == rescorer.identity.sha256
    assert certify.rederive(tmp_path) == after == read_report(tmp_path)
    assert certify.run(MODEL, scenes, config=CONFIG, out=tmp_path).objects == before.objects


def test_the_test_vectors_hold_its_adjustments(rescorer, scenes, image, tmp_path):
    certify.run(MODEL, scenes, config=CONFIG, rescorer=rescorer, limit=1, out=tmp_path)
    certify.write_vectors(tmp_path, tmp_path / "vectors.json")
    clean = read_checked(tmp_path / "vectors.json")[0]
    assert any(box[6] for boxes in clean["view_boxes"] for box in boxes)
    deployed = certify.DefendedDetector(MODEL, CONFIG, rescorer=rescorer)(image)
    assert [box[:4] for box in clean["output"]] == deployed.boxes.tolist()


def test_scoring_only_what_matters_gives_the_same_output(rescorer, image):
    defended = certify.DefendedDetector(Dreamer(), CONFIG, rescorer=rescorer)
    output, lazy = defended.with_passes(image)
    passes = run_passes(defended.detector, image, defended.defense)
    full = defended.rescoring.for_evidence(image, passes, defended.defense).seen
    assert 0 < np.count_nonzero(lazy.seen.adjustments) < np.count_nonzero(full.adjustments)
    assert output.equals(merge(passes.whole, full, defended.defense, Kinds(defended.defense)))


def test_an_answer_depends_on_no_other_crop_and_no_pixel_outside_its_own(rescorer, image):
    rng = np.random.default_rng(0)
    corners = rng.integers(0, 60, (9, 2))
    rects = np.hstack([corners, corners + rng.integers(1, 60, (9, 2))])
    rects[0] = 3, 2, 150, 115  # shrunk, where the others are enlarged
    classes = np.arange(9) % 2
    together = rescorer(image, rects, classes)
    assert len(set(together)) > 4
    for row, (x1, y1, x2, y2) in enumerate(rects):
        hidden = ~image
        hidden[y1:y2, x1:x2] = image[y1:y2, x1:x2]
        assert rescorer(hidden, rects[[row]], classes[[row]]) == together[row]


def test_gradients_reach_only_the_crop(rescorer, image):
    planes = torch.tensor(image, dtype=torch.float32).permute(2, 0, 1).requires_grad_()
    rects, classes = np.array([[60, 70, 130, 110]]), np.array([1])
    traced = rescorer.trace(planes, rects, classes)
    assert traced.item() == pytest.approx(rescorer(image, rects, classes)[0], abs=0.3)
    traced.sum().backward()
    assert planes.grad[:, 70:110, 60:130].count_nonzero() == planes.grad.count_nonzero() > 0


def test_a_class_without_examples_keeps_the_detectors_score(rescorer, image):
    assert list(rescorer.identity.info.objects) == ["red", "green"]  # blue blocks are too small
    defended = certify.DefendedDetector(Dreamer(), CONFIG, rescorer=rescorer)
    seen = defended.with_passes(image)[1].seen
    seen = defended.rescoring.for_views(image, seen)
    assert (seen.found.labels == 2).any()
    assert ((seen.adjustments == 0) == (seen.found.labels == 2)).all()
    with pytest.raises(certify.ModelError, match="knows none of the detector's classes"):
        certify.DefendedDetector(Blocks(["a", "b", "c"]), rescorer=rescorer)


def test_the_commands(cli, folder, scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.yaml").write_text(json.dumps(CONFIG))
    train = "rescorer", "train", MODEL, scenes, "--backbone", folder / "dino", "--config", "c.yaml"
    assert cli(*train, "--out", scenes).code == 2
    assert "Classes learnt: 2" in cli(*train, "--out", "other.safetensors").out
    shutil.copy(folder / "rescorer.safetensors", "r.safetensors")
    option = "--rescorer", "r.safetensors"
    tune = "tune", MODEL, scenes, "--config", "c.yaml", "--max-precision-loss", 3
    assert cli(*tune, *option, "--out", "tuned.yaml").code == 0
    assert cli("run", MODEL, scenes, *option, "--config", "tuned.yaml", "--out", "run").code == 0
    assert "r.safetensors" in (tmp_path / "run/report.html").read_text()
    assert cli("verify", "run", "--rerun", 5).code == 0
    assert cli("explain", "run", "scene00.png").code == 0
    patch = "--patch-image", scenes.parent / "scene01.png"
    assert cli("attack", "run", *patch, "--limit", 2).code == 0
    detect = "detect", MODEL, scenes.parent / "scene00.png", "--config", "run/certified.yaml"
    assert cli(*detect, *option, "--out", "found").code == 0
    assert "the rescorer is missing" in cli(*detect).err
    assert "the rescorer differs" in cli(*detect, "--rescorer", "other.safetensors").err
    assert certify.DefendedDetector.from_run("run").rescoring
    assert cli("verify", "run", "--rerun", "all").code == 0

    assert cli("run", MODEL, scenes, "--config", "c.yaml", "--out", "plain").code == 0
    assert "certified without a rescorer" in cli(*detect[:-1], "plain/certified.yaml", *option).err
    for command in (("run", MODEL, scenes, "--out", "no"), ("report", "plain"), detect[:3]):
        assert "tuned with a rescorer" in cli(*command, "--config", "tuned.yaml").err
    assert cli(*tune, "--config", "tuned.yaml", "--out", "again.yaml").code == 0
    assert not load_config("again.yaml").tuned_with_rescorer

    shutil.copy("other.safetensors", "r.safetensors")
    assert "not the rescorer that was certified" in cli("verify", "run", "--rerun", 5).err
    assert "not a rescorer" in cli(*detect, "--rescorer", scenes).err


def test_verify_applies_the_stored_adjustments(cli, rescorer, scenes, tmp_path):
    strict = {"defense": {"lines": 5, "inner_threshold": 0.96, "edge_threshold": 0.96}}
    report = certify.run(MODEL, scenes, config=strict, rescorer=rescorer, out=tmp_path)
    assert report.certified.far.certified > 0  # no score is that high without the rescorer
    assert cli("verify", tmp_path).code == 0
    assert (
        certify.verify(tmp_path, rerun="all", rescorer=rescorer).rerun.certified == report.certified
    )
    edit_json(tmp_path / "report.json", lambda r: r["config"]["defense"].update(rescorer_weight=0))
    assert cli("verify", tmp_path).code == 1
