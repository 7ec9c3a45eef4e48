"""Ultralytics' exports, on seeded weights."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import torch

import detectors.runtimes.openvino  # noqa: F401 (keeps the exporter's OpenVINO offline)
from certify import DefendedDetector
from detectors import ModelError, load
from detectors.model_files import locate
from tests.support.compare import (
    assert_hidden_pixels_never_matter,
    assert_same_as_predict,
    sample_image,
)
from tests.support.networks import IMGSZ, ultralytics_model

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def export(tmp_path):
    def make(checkpoint, kind="onnx", **options):
        model = ultralytics_model(shutil.copy(checkpoint, tmp_path))
        options |= {"simplify": False} if kind == "onnx" else {}
        return Path(model.export(format=kind, **{"imgsz": IMGSZ, **options}))

    return make


def edit_metadata(path, **changes):
    """A value of None removes the key."""
    model = onnx.load(path)
    entries = {entry.key: entry.value for entry in model.metadata_props} | changes
    onnx.helper.set_model_props(model, {k: v for k, v in entries.items() if v is not None})
    onnx.save(model, path.with_name("edited.onnx"))
    return path.with_name("edited.onnx")


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("onnx", {}),
        ("onnx", {"dynamic": True}),
        ("onnx", {"nms": True, "imgsz": (128, 160), "batch": 2}),
        ("onnx", {"nms": False}),
        ("openvino", {}),
        ("openvino", {"dynamic": True, "nms": False}),
        ("torchscript", {"batch": 2}),
        ("torchscript", {"nms": True}),
        ("torchscript", {"dynamic": True, "nms": False}),
    ],
)
def test_yolo_exports_match_predict(kind, options, yolo_file, export):
    path, image = export(yolo_file, kind, **options), sample_image()
    detector = load(path, device="cpu")
    assert (detector.grid(640, 480) is not None) == ("dynamic" in options)
    assert_hidden_pixels_never_matter(detector, image)
    # Ultralytics lets OpenVINO choose bf16, so the same graph in ONNX is the reference for it.
    reference = export(yolo_file, **options) if kind == "openvino" else path
    size = options.get("imgsz", IMGSZ)
    assert_same_as_predict(detector, ultralytics_model(reference), image, 0.3, imgsz=size)


@pytest.mark.parametrize("kind", ["onnx", "torchscript"])
def test_rtdetr_exports_match_predict(kind, rtdetr_file, export):
    path = export(rtdetr_file, kind)
    detector = load(path, device="cpu")
    assert_same_as_predict(detector, ultralytics_model(path), sample_image(), 0.01)
    assert_hidden_pixels_never_matter(detector, sample_image())


@pytest.mark.parametrize("family", ["yolo_file", "rtdetr_file"])
def test_the_output_decides_where_older_metadata_says_nothing(family, export, request):
    path = export(request.getfixturevalue(family), nms=False)
    older = edit_metadata(path, end2end=None, head=None, args=None, description="best model")
    assert_same_as_predict(load(older), ultralytics_model(path), sample_image(), 0.01)


@pytest.mark.parametrize("classes", [2, 3])
def test_an_older_rtdetr_layout_is_refused(classes, rtdetr_file, export, monkeypatch):
    from ultralytics.nn.modules import RTDETRDecoder

    def one_score_per_class(_, boxes, scores):
        return torch.cat([boxes, scores[..., :classes]], dim=-1)

    monkeypatch.setattr(RTDETRDecoder, "postprocess", one_score_per_class)
    with pytest.raises(ModelError, match="RT-DETR export is from an older version"):
        load(edit_metadata(export(rtdetr_file), head=None))


def test_an_unknown_layout_or_origin_is_refused(yolo_file, export):
    path = export(yolo_file)
    with pytest.raises(ModelError, match="not a known layout for 2 classes"):
        load(edit_metadata(path, names="{0: 'a', 1: 'b'}"))
    with pytest.raises(ModelError, match="no metadata from the ultralytics package"):
        load(edit_metadata(path, task=None, imgsz=None))


def test_a_dynamic_nms_free_export_takes_views_with_few_anchors(yolo_file, export):
    defended = DefendedDetector(export(yolo_file, dynamic=True, nms=False, imgsz=640))
    assert len(defended(cv2.resize(sample_image(), (1280, 720))))
    assert len(defended.detector([np.ascontiguousarray(sample_image()[:2])])[0][0])


def test_settings_apply_unless_the_export_has_fixed_them(yolo_file, export):
    path = export(yolo_file, dynamic=True)
    detector = load(path, imgsz=224, nms_iou=0.4, agnostic_nms=True, max_det=20)
    options = {"imgsz": 224, "iou": 0.4, "agnostic_nms": True, "max_det": 20}
    assert_same_as_predict(detector, ultralytics_model(path), sample_image(), **options)
    path = export(yolo_file, nms=True)
    for settings, cause in [({"imgsz": 224}, "fixed at 160"), ({"nms_iou": 0.4}, "not apply")]:
        with pytest.raises(ModelError, match=cause):
            load(path, **settings)


def test_weights_in_other_files_are_hashed_and_located(yolo_file, export):
    single, folder = export(yolo_file), export(yolo_file, "openvino")
    onnx.save(onnx.load(single), single, save_as_external_data=True, location="tiny.onnx.data")
    assert load(folder / "tiny.xml").identity == load(folder).identity
    for model, weights in [(single, Path(f"{single}.data")), (folder, folder / "tiny.bin")]:
        assert weights in locate(str(model)).files
        before = load(model).identity
        with weights.open("r+b") as file:
            file.write(bytes(64))
        assert load(model).identity != before


def test_an_engine_needs_cuda(tmp_path):
    (tmp_path / "best.engine").write_bytes(b"engine")
    with pytest.raises(ModelError, match="needs a CUDA device"):
        load(tmp_path / "best.engine", device="cpu")
