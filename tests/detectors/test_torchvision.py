import argparse

import cv2
import pytest
import safetensors.torch
import torch
from torchvision import models

import certify
from detectors import Crop, ModelError, load
from tests.support.compare import assert_hidden_pixels_never_matter, assert_same_as_library, photo
from tests.support.scenes import NAMES

SMALL = "fasterrcnn_mobilenet_v3_large_320_fpn"


def seeded(name, classes=4):
    """Random weights whose norm layers have seen a photo, so that activations do not vanish."""
    torch.manual_seed(0)
    model = models.get_model(name, weights=None, weights_backbone=None, num_classes=classes)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        model.backbone(
            torch.stack([tensor(cv2.resize(photo(), (320, 320)))] * 2) + torch.rand(2, 3, 320, 320)
        )
    for layer in model.backbone.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):  # nor explode on other pictures
            layer.running_var += 0.2 * layer.running_var.mean()
    return model.eval()


def tensor(image):
    return torch.from_numpy(image).permute(2, 0, 1) / 255


def assert_same_as_model(detector, model, image):
    with torch.no_grad():
        (expected,) = model([tensor(image)])
    assert_same_as_library(
        detector, image, expected["boxes"], expected["scores"], expected["labels"], 0
    )


@pytest.fixture(scope="module")
def small():
    return seeded(SMALL)


def saved(content, folder, name=SMALL):
    torch.save(content, folder / "weights.pth")
    return f"torchvision:{name}@{folder / 'weights.pth'}"


@pytest.mark.parametrize(
    "wrap",
    [
        lambda state: state,
        lambda state: {"model": state, "epoch": 3, "args": argparse.Namespace(lr=0.1)},
        lambda state: {"state_dict": {f"module.{key}": value for key, value in state.items()}},
        lambda state: {
            "model_state_dict": {f"_orig_mod.{key}": value for key, value in state.items()}
        },
    ],
)
def test_checkpoints_in_their_usual_wrappings(wrap, small, tmp_path):
    detector = load(saved(wrap(small.state_dict()), tmp_path), device="cpu")
    assert detector.names == ["0", "1", "2", "3"]
    assert_same_as_model(detector, small, photo())


def test_safetensors_with_a_names_file(small, tmp_path):
    safetensors.torch.save_file(small.state_dict(), tmp_path / "m.safetensors")
    (tmp_path / "m.names").write_bytes(b"\xef\xbb\xbfcat\r\ndog\r\nhot dog\r\n")
    detector = load(f"torchvision:{SMALL}@{tmp_path / 'm.safetensors'}")
    assert detector.names == ["__background__", "cat", "dog", "hot dog"]


def test_published_weights_in_a_file_equal_the_pretrained_builder(monkeypatch, tmp_path):
    name = "fasterrcnn_resnet50_fpn"
    state = {k: v for k, v in seeded(name, 91).state_dict().items() if "num_batches" not in k}
    state["roi_heads.box_predictor.cls_score.bias"][1] += 4
    monkeypatch.setattr(models.WeightsEnum, "get_state_dict", lambda *_, **__: state)
    pretrained = models.get_model(name, weights="DEFAULT").eval()
    from_file = load(saved(state, tmp_path, name), device="cpu")
    by_name = load(f"torchvision:{name}", device="cpu")
    assert (from_file.names[1], from_file.identity) == ("person", by_name.identity)
    assert from_file.model.backbone.body.bn1.eps == 0
    assert_same_as_model(from_file, pretrained, photo()[:200])


@pytest.mark.parametrize(
    "name",
    [
        "ssdlite320_mobilenet_v3_large",
        "retinanet_resnet50_fpn",
        "fcos_resnet50_fpn",
        "maskrcnn_resnet50_fpn",
    ],
)
def test_other_detectors(name, tmp_path):
    model = seeded(name)
    if name.startswith(("retinanet", "fcos")):
        model.head.classification_head.cls_logits.bias.data[0] = 0
    detector = load(saved(model.state_dict(), tmp_path, name), device="cpu")
    assert len(detector.names) == 4
    assert_same_as_model(detector, model, photo()[:48])


def test_views_keep_the_scale_and_hide_their_pixels(small, tmp_path):
    detector = load(saved(small.state_dict(), tmp_path))
    sizes = []
    detector.model.transform.register_forward_hook(
        lambda _, __, out: sizes.extend(out[0].image_sizes)
    )
    image = photo()[:400]
    detector.detect([Crop(image[:, :40], 0, 0, 640, 400), Crop.whole(image)], 0)
    assert sizes == [(320, 32), (320, 512)]
    assert_hidden_pixels_never_matter(detector, image)


def test_bf16_keeps_boxes_in_fp32(small, tmp_path):
    detector = load(saved(small.state_dict(), tmp_path), "bf16", "cpu")
    boxes = torch.from_numpy(detector.detect([Crop.whole(photo()[:320, :320])], 0)[0].boxes)
    assert (boxes != boxes.bfloat16()).any()


def test_it_runs_end_to_end(small, scenes, tmp_path):
    model = saved({"model": small.state_dict(), "classes": NAMES}, tmp_path)
    report = certify.run(
        model, scenes, config={"defense": {"lines": 2}}, limit=1, out=tmp_path / "run"
    )
    assert report.certified.anywhere.total == 3
    assert report.provenance.runtime == "torch"


def test_no_layer_is_left_at_random_values(small, tmp_path):
    state = small.state_dict()
    del state["rpn.head.cls_logits.weight"]
    with pytest.raises(ModelError, match=r"Missing key.*rpn\.head\.cls_logits\.weight"):
        load(saved(state, tmp_path))


def test_a_pickled_model_is_not_run(small, tmp_path):
    with pytest.raises(ModelError, match="state_dict"):
        load(saved(small, tmp_path))
