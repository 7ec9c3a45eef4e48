import subprocess
import sys

import cv2
import numpy as np
import onnx
import pytest
import torch
from torchvision.ops import batched_nms

from detectors import Crop, Detections, ModelError, load
from detectors.runtimes.torch import Batched
from detectors.yolo import checkpoint
from detectors.yolo.detector import MAX_BOXES, suppress
from tests.support.compare import assert_hidden_pixels_never_matter, assert_same_as_library, photo
from tests.support.shared import shared


def library(path):
    from ultralytics import YOLO  # after `checkpoint`, which keeps it offline

    return YOLO(path)


def assert_same_as_predict(detector, model, image, floor=0.1, **options):
    boxes = model.predict(image[..., ::-1], conf=floor, device="cpu", **options)[0].boxes
    assert_same_as_library(detector, image, boxes.xyxy, boxes.conf, boxes.cls, floor)


def with_head(config, path):
    """A model of another task, whose body and box head have yolov8n's weights where they fit."""
    torch.manual_seed(0)
    model = library(config).load(shared("models/yolov8n.pt"))
    if model.task == "segment":  # `predict` drops a box whose mask is empty, as random ones are
        head = model.model.model[-1]
        for bias in (head.proto.cv3.bn.bias, *(branch[-1].bias for branch in head.cv4)):
            bias.data.fill_(5)
    torch.save({"model": model.model, "train_args": {"task": model.task, "imgsz": 320}}, path)
    return path


@pytest.mark.parametrize("name", ["yolov8n.pt", "yolo26n.pt"])
def test_whole_images_match_predict(name):
    path = shared(f"models/{name}")
    detector, model = load(path, device="cpu"), library(path)
    for image in (photo(), photo("voc/JPEGImages/000005.jpg"), cv2.resize(photo(), (1931, 1083))):
        assert_same_as_predict(detector, model, image)


def test_an_nms_free_head_matches_predict(tmp_path):
    model = library(shared("models/yolo26n.pt")).model
    model.end2end = True
    torch.save(
        {"model": model.fuse(verbose=False), "train_args": {"imgsz": 500}}, tmp_path / "it's.pt"
    )
    detector = load(tmp_path / "it's.pt", device="cpu")
    assert detector.identity.preprocessing.startswith("letterbox to 512x512")
    assert_same_as_predict(
        detector, library((tmp_path / "it's.pt").rename(tmp_path / "m.pt")), photo()
    )


@pytest.mark.parametrize(
    ("config", "floor"), [("yolov8n-seg.yaml", 0.1), ("yolov8n-pose.yaml", 0.02)]
)
def test_segment_and_pose_weights_match_predict(config, floor, tmp_path):
    path = with_head(config, tmp_path / "model.pt")
    assert_same_as_predict(load(path, device="cpu"), library(path), photo(), floor)


@pytest.mark.parametrize(
    ("config", "kind"), [("yolov8n-cls.yaml", "classifier"), ("yolov8n-obb.yaml", "oriented-box")]
)
def test_other_tasks_are_refused(config, kind, tmp_path):
    with pytest.raises(ModelError, match=kind):
        load(with_head(config, tmp_path / "model.pt"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("yolov8n.pt", {}),
        ("yolov8n.pt", {"dynamic": True}),
        ("yolov8n.pt", {"nms": True, "imgsz": (256, 320)}),
        ("yolo26n.pt", {"nms": False}),
    ],
)
def test_onnx_exports_match_predict(name, options, tmp_path):
    (tmp_path / name).write_bytes(shared(f"models/{name}").read_bytes())
    path = library(tmp_path / name).export(
        format="onnx", simplify=False, **{"imgsz": 320, **options}
    )
    detector = load(path)
    assert (detector.grid(640, 480) is not None) == ("dynamic" in options)
    assert_same_as_predict(detector, library(path), photo(), 0.25, imgsz=options.get("imgsz", 320))
    assert_hidden_pixels_never_matter(detector, photo())


@pytest.mark.filterwarnings("ignore")
def test_an_onnx_models_external_weights_are_hashed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.pt").write_bytes(shared("models/yolov8n.pt").read_bytes())
    path = library("m.pt").export(format="onnx", simplify=False, imgsz=64)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="m.data")
    before = load(path).identity
    with open("m.data", "r+b") as weights:
        weights.write(bytes(64))
    assert load(path).identity != before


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
def test_the_batched_torch_runtime_agrees(device, monkeypatch):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    monkeypatch.setattr(
        checkpoint,
        "fastest_runtime",
        lambda network, _, precision, on: Batched(network, precision, on),
    )
    path = shared("models/yolov8n.pt")
    detector = load(path, device=device)
    assert detector.identity.runtime == "torch"
    assert_same_as_predict(detector, library(path), photo())
    assert_hidden_pixels_never_matter(detector, photo(), views="mask")


def test_bf16_is_used_only_on_request(yolov8n):
    try:
        lowered = load(shared("models/yolov8n.pt"), "bf16", "cpu")
    except ModelError as error:
        assert "cannot compute in bf16" in str(error)
        return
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
    assert suppress(found).equals(found.take(kept.numpy()[:MAX_BOXES]))


@pytest.mark.parametrize("name", ["missing.pt", "missing.onnx", "missing.py:make", "model.h5"])
def test_a_missing_model_is_named(name):
    with pytest.raises(ModelError, match=f"{name}: (no such file|not a model)"):
        load(name)


@pytest.mark.parametrize("name", ["junk.pt", "junk.onnx"])
def test_a_damaged_model_is_named(name, tmp_path):
    (tmp_path / name).write_bytes(b"not a model")
    with pytest.raises(ModelError, match=f"{name}: not a readable"):
        load(tmp_path / name)


def test_nothing_touches_the_network_or_installs(tmp_path):
    script = f"""
import os, sys, numpy
def refuse(event, arguments):
    installs = event == "subprocess.Popen" and "pip" in str(arguments[1])
    if installs or event in ("socket.connect", "socket.getaddrinfo"):
        print(event, arguments, flush=True)
        os._exit(3)
sys.addaudithook(refuse)
from certify import DefendedDetector
DefendedDetector({str(shared("models/yolov8n.pt"))!r})(numpy.zeros((64, 64, 3), "uint8"))
assert sys.modules["openvino_telemetry"] is None
from ultralytics.utils import AUTOINSTALL, ONLINE
assert not AUTOINSTALL and not ONLINE
"""
    # A bare environment, since both libraries keep quiet by themselves where CI is set.
    done = subprocess.run(
        [sys.executable, "-c", script], env={"HOME": str(tmp_path)}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
