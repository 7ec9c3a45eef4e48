"""Each Ultralytics family and setting, on seeded weights."""

import sys
import types

import pytest
import torch

from detectors import Crop, ModelError, load
from detectors.gradients import TensorCrop
from tests.support.compare import (
    assert_hidden_pixels_never_matter,
    assert_same_as_predict,
    sample_image,
)
from tests.support.networks import seeded_ultralytics, tiny_yolo, ultralytics_model


@pytest.fixture(scope="module")
def default(yolo_file):
    return load(yolo_file, device="cpu")


def fuse_classes(model):
    model.model[-1].fuse(model.pe)


@pytest.mark.parametrize(
    ("config", "prepare"),
    [
        ("yolov8n.yaml", id),
        ("yolov8n-rtdetr.yaml", id),
        ("yolov8n-world.yaml", id),
        ("yolov8n-worldv2.yaml", id),
        ("yoloe-v8n.yaml", id),
        ("yoloe-v8n.yaml", fuse_classes),
    ],
)
def test_each_family_matches_predict_and_ignores_hidden_pixels(config, prepare, tmp_path):
    path, image = seeded_ultralytics(config, tmp_path / "best.pt", prepare), sample_image()
    detector = load(path, device="cpu")
    assert_same_as_predict(detector, ultralytics_model(path), image, 0.01)
    assert_hidden_pixels_never_matter(detector, image)
    crop = Crop(image[100:, :400], 0, 100, 640, 427)
    planes = TensorCrop.of(crop).planes.float().requires_grad_()
    best = detector.trace(TensorCrop(planes, 0, 100, 640, 427), 0.01)[1].max()
    assert best.item() == pytest.approx(detector.detect([crop], 0.01)[0].scores[0], abs=0.05)
    assert torch.autograd.grad(best, planes)[0].any()


@pytest.mark.parametrize("views", ["crop", "mask"])
def test_hidden_pixels_never_matter(default, views):
    assert_hidden_pixels_never_matter(default, sample_image()[:301, :417], views)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"imgsz": 250}, {"imgsz": 250}),
        ({"imgsz": (96, 320)}, {"imgsz": (96, 320)}),
        ({"nms_iou": 0.4}, {"iou": 0.4}),
        ({"max_det": 7}, {"max_det": 7}),
        ({"agnostic_nms": True}, {"agnostic_nms": True}),
        ({"nms_free": True}, {"nms": False}),
        ({"nms_free": True, "agnostic_nms": True}, {"nms": False, "agnostic_nms": True}),
    ],
)
def test_a_setting_matches_predict_and_changes_the_identity(ours, theirs, yolo_file, default):
    detector, image = load(yolo_file, device="cpu", **ours), sample_image()
    assert_same_as_predict(detector, ultralytics_model(yolo_file), image, **theirs)
    assert detector.identity != default.identity
    found, before = (each.detect([Crop.whole(image)], 0.1)[0] for each in (detector, default))
    assert not found.equals(before)


def test_default_settings_keep_the_identity_of_format_1(yolo_file, default):
    stated = load(yolo_file, device="cpu", imgsz=(160, 160), nms_iou=0.7, nms_free=False)
    assert stated.identity == default.identity
    assert default.identity.preprocessing == "letterbox to 160x160, stride 32"
    libraries = {"openvino", "ultralytics", "torch", "scipy", "numpy", "opencv-python"}
    assert default.identity.libraries.keys() == libraries


def test_a_setting_without_effect_is_refused(yolo_file, rtdetr_file, tmp_path):
    for path, settings, cause in [
        (yolo_file, {"min_size": 320}, "min_size: 320.*does not apply"),
        (yolo_file, {"nms_free": True, "nms_iou": 0.5}, "nms_iou: 0.5.*does not apply"),
        (yolo_file, {"imgsz": 0}, "imgsz"),
        (tiny_yolo(tmp_path / "one.pt"), {"nms_free": True}, "fixed at False"),
        (rtdetr_file, {"agnostic_nms": True}, "does not apply"),
        (rtdetr_file, {"precision": "bf16"}, "only in fp32"),
    ]:
        with pytest.raises(ModelError, match=cause):
            load(path, **settings)


def test_yoloe_without_classes_is_refused(tmp_path):
    path = seeded_ultralytics("yoloe-v8n.yaml", tmp_path / "e.pt", lambda m: delattr(m, "pe"))
    with pytest.raises(ModelError, match="set_classes"):
        load(path)


def test_a_loaded_model_is_copied_and_has_the_identity_of_its_file(yolo_file, default):
    model, image = ultralytics_model(yolo_file), sample_image()
    model.predict(image, device="cpu")
    layers = repr(model.model)
    detector = load(model, device="cpu")
    assert (detector.identity, detector.source) == (default.identity, str(yolo_file))
    assert repr(model.model) == layers

    model.model.model[0].conv.weight.data *= 1.5
    model.overrides["iou"], model.predictor = 0.5, None
    changed = load(model, device="cpu")
    assert changed.identity.weights != default.identity.weights
    assert changed.settings.model_dump() == {"nms_iou": 0.5}
    assert_same_as_predict(changed, model, image)

    planes = TensorCrop.of(Crop.whole(image))
    planes = TensorCrop(planes.planes.float(), 0, 0, 640, 427)
    model.model.model[0].conv.weight.data.zero_()
    best = changed.detect([Crop.whole(image)], 0.1)[0].scores[0]
    assert changed.trace(planes, 0.1)[1].max().item() == pytest.approx(best, abs=0.05)


def test_a_change_that_no_tensor_shows_is_part_of_the_identity(yolo_file, default):
    model = ultralytics_model(yolo_file)
    model.model.model[0].act = torch.nn.ReLU()
    assert load(model, device="cpu").identity.weights != default.identity.weights
    model.overrides["classes"] = [0]
    with pytest.raises(ModelError, match="'classes' is not supported"):
        load(model)


@pytest.mark.parametrize("importable", [False, True])
def test_a_yolov5_checkpoint_is_explained(importable, tmp_path, monkeypatch):
    module = types.ModuleType("models.yolo")
    module.Model = type("Model", (torch.nn.Module,), {"__module__": "models.yolo"})
    monkeypatch.setitem(sys.modules, "models", types.ModuleType("models"))
    monkeypatch.setitem(sys.modules, "models.yolo", module)
    torch.save({"model": module.Model()}, tmp_path / "v5.pt")
    if not importable:
        monkeypatch.undo()
    with pytest.raises(ModelError, match=r"YOLOv5 repository.*factory"):
        load(tmp_path / "v5.pt")
