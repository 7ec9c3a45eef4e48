"""Pretrained YOLO models, and what all Ultralytics models share."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
from torchvision.ops import batched_nms

from detectors import Crop, Detections, ModelError, load
from detectors.runtimes.openvino import ov
from detectors.runtimes.torch import Batched
from detectors.settings import DetectorSettings
from detectors.yolo import native
from detectors.yolo.detector import select
from tests.support.compare import (
    assert_hidden_pixels_never_matter,
    assert_same_as_predict,
    photo,
    sample_image,
)
from tests.support.networks import ultralytics_model
from tests.support.shared import shared


def with_head(config, path):
    """A model of another task, whose body and box head have yolov8n's weights where they fit."""
    torch.manual_seed(0)
    model = ultralytics_model(config).load(shared("models/yolov8n.pt"))
    if model.task == "segment":  # `predict` drops a box whose mask is empty, as random ones are
        head = model.model.model[-1]
        for bias in (head.proto.cv3.bn.bias, *(branch[-1].bias for branch in head.cv4)):
            bias.data.fill_(5)
    torch.save({"model": model.model, "train_args": {"task": model.task, "imgsz": 320}}, path)
    return path


@pytest.mark.parametrize("name", ["yolov8n.pt", "yolo26n.pt"])
def test_whole_images_match_predict(name):
    path = shared(f"models/{name}")
    detector, model = load(path, device="cpu"), ultralytics_model(path)
    for image in (photo(), photo("voc/JPEGImages/000005.jpg"), cv2.resize(photo(), (1931, 1083))):
        assert_same_as_predict(detector, model, image)


def test_an_nms_free_head_matches_predict(tmp_path):
    model = ultralytics_model(shared("models/yolo26n.pt")).model
    model.end2end = True
    torch.save(
        {"model": model.fuse(verbose=False), "train_args": {"imgsz": 500}}, tmp_path / "it's.pt"
    )
    detector = load(tmp_path / "it's.pt", device="cpu")
    assert detector.identity.preprocessing.startswith("letterbox to 512x512")
    assert_same_as_predict(
        detector, ultralytics_model((tmp_path / "it's.pt").rename(tmp_path / "m.pt")), photo()
    )


@pytest.mark.parametrize(
    ("config", "floor"), [("yolov8n-seg.yaml", 0.1), ("yolov8n-pose.yaml", 0.02)]
)
def test_segment_and_pose_weights_match_predict(config, floor, tmp_path):
    path = with_head(config, tmp_path / "model.pt")
    assert_same_as_predict(load(path, device="cpu"), ultralytics_model(path), photo(), floor)


@pytest.mark.parametrize(
    ("config", "kind"), [("yolov8n-cls.yaml", "classifier"), ("yolov8n-obb.yaml", "oriented-box")]
)
def test_other_tasks_are_refused(config, kind, tmp_path):
    torch.save({"model": ultralytics_model(config).model}, tmp_path / "model.pt")
    with pytest.raises(ModelError, match=kind):
        load(tmp_path / "model.pt")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("name", "options"), [("yolov8n.pt", {}), ("yolo26n.pt", {"nms": False})])
def test_onnx_exports_match_predict(name, options, tmp_path):
    (tmp_path / name).write_bytes(shared(f"models/{name}").read_bytes())
    model = ultralytics_model(tmp_path / name)
    path = model.export(format="onnx", simplify=False, imgsz=320, **options)
    assert_same_as_predict(load(path), ultralytics_model(path), photo(), 0.25)


@pytest.mark.parametrize("views", ["crop", "mask"])
@pytest.mark.parametrize("size", [(640, 426), (417, 301), (1931, 1083)])
def test_hidden_pixels_never_matter(yolov8n, size, views):
    assert_hidden_pixels_never_matter(yolov8n, cv2.resize(photo(), size), views=views)


def test_a_view_finds_an_object_where_the_whole_image_does(yolov8n):
    image = cv2.resize(photo(), (1280, 852))
    crop = Crop(image[200:, :800], 0, 200, 1280, 852)
    whole, view = (yolov8n.detect([part], 0.5)[0] for part in (Crop.whole(image), crop))
    television = yolov8n.names.index("tv")
    assert view.boxes[view.labels == television][0] == pytest.approx(
        whole.boxes[whole.labels == television][0], abs=4
    )


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_batched_torch_runtime_agrees(device, yolo_file, monkeypatch):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    monkeypatch.setattr(
        native,
        "fastest_runtime",
        lambda network, _, precision, on, cached: Batched(network, precision, on),
    )
    detector = load(yolo_file, device=device)
    assert detector.identity.runtime == "torch"
    assert_same_as_predict(detector, ultralytics_model(yolo_file), sample_image())
    assert_hidden_pixels_never_matter(detector, sample_image(), views="mask")


def test_a_precision_that_the_cpu_lacks_is_refused(yolo_file, monkeypatch):
    monkeypatch.setattr(ov.Core, "get_property", lambda *_: "FP32")
    with pytest.raises(ModelError, match="cannot compute in bf16"):
        load(yolo_file, "bf16", "cpu")


def test_bf16_is_used_only_on_request(yolov8n):
    if "BF16" not in ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        pytest.skip("needs a CPU that computes in bf16")
    lowered = load(shared("models/yolov8n.pt"), "bf16", "cpu")
    exact, rough = (d.detect([Crop.whole(photo())], 0.25)[0] for d in (yolov8n, lowered))
    assert lowered.identity != yolov8n.identity
    assert 1e-5 < abs(exact.scores[0] - rough.scores[0]) < 0.02
    assert rough.boxes[0] == pytest.approx(exact.boxes[0], abs=1)


@pytest.mark.parametrize("count", [0, 40, 3000])
def test_nms_equals_torchvisions(count):
    rng = np.random.default_rng(count)
    corners = rng.uniform(0, 30, (count, 2))
    found = Detections(
        np.hstack([corners, corners + rng.uniform(20, 40, (count, 2))]),
        rng.random(count),
        rng.integers(0, 3, count),
    )
    kept = batched_nms(*map(torch.from_numpy, (found.boxes, found.scores, found.labels)), 0.7)
    selected = select(found, DetectorSettings(nms_iou=0.7, max_det=300))
    assert selected.equals(found.take(kept.numpy()[:300]))


@pytest.mark.parametrize(
    "name", ["no.pt", "no.onnx", "no.torchscript", "no_openvino_model", "no.py:make", "model.h5"]
)
def test_a_missing_model_is_named(name):
    with pytest.raises(ModelError, match=f"{name}: (no such file|not a model)"):
        load(name)


@pytest.mark.parametrize("name", ["junk.pt", "junk.onnx", "junk.xml", "junk.torchscript"])
def test_a_damaged_model_is_named(name, tmp_path):
    (tmp_path / name).write_bytes(b"not a model")
    with pytest.raises(ModelError, match=f"{name}: not a readable"):
        load(tmp_path / name)


def test_nothing_touches_the_network_or_installs(yolo_file, tmp_path):
    script = f"""
import os, sys, numpy
def refuse(event, arguments):
    installs = event == "subprocess.Popen" and "pip" in str(arguments[1])
    if installs or event in ("socket.connect", "socket.getaddrinfo"):
        print(event, arguments, flush=True)
        os._exit(3)
sys.addaudithook(refuse)
from certify import DefendedDetector
DefendedDetector({str(yolo_file)!r})(numpy.zeros((64, 64, 3), "uint8"))
assert sys.modules["openvino_telemetry"] is None
from ultralytics.utils import AUTOINSTALL, ONLINE
assert not AUTOINSTALL and not ONLINE
"""
    # A bare environment, since both libraries keep quiet by themselves where CI is set.
    done = subprocess.run(
        [sys.executable, "-c", script], env={"HOME": str(tmp_path)}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
