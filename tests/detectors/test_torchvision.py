import argparse
import copy
import hashlib
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import MethodType

import numpy as np
import pytest
import safetensors.torch
import torch
from torchvision import models

import certify
from detectors import Crop, Detections, ModelError, load
from detectors.torchvision_weights import build
from tests.support.compare import (
    assert_hidden_pixels_never_matter,
    assert_same_within_rounding,
    assorted_crops,
    sample_image,
)
from tests.support.networks import SMALL_RCNN, saved_torchvision, seeded_torchvision, tensor
from tests.support.scenes import NAMES

RESNET = "fasterrcnn_resnet50_fpn"
SIZES = {"min_size": 96, "max_size": 128}  # the default of 800 pixels would be slow


def assert_same_as_model(detector, model, image):
    with torch.no_grad():
        (expected,) = model([tensor(image)])
    expected = Detections.of(expected["boxes"], expected["scores"], expected["labels"])
    (found,) = detector.detect([Crop.whole(image)], 0)
    if detector.identity.runtime == "torch":
        assert len(expected) and found.equals(expected)
    else:
        assert_same_within_rounding(found, expected)


@pytest.fixture(scope="module")
def frozen_state():
    """Weights as torchvision saves them for a ResNet whose norm layers are frozen."""
    state = seeded_torchvision(RESNET, 91).state_dict()
    state["roi_heads.box_predictor.cls_score.bias"][1] += 4
    return {key: value for key, value in state.items() if "num_batches" not in key}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda state: state,
        lambda state: {"model": state, "epoch": 3, "args": argparse.Namespace(out=Path("runs"))},
        lambda state: {"net": state, "map": np.float32(0.3), "step": np.int64(7), "ok": np.True_},
        lambda state: {"state_dict": {f"module.{key}": value for key, value in state.items()}},
        lambda state: {
            "model_state_dict": {f"_orig_mod.{key}": value for key, value in state.items()}
        },
    ],
)
def test_checkpoints_in_their_usual_wrappings(wrap, rcnn, tmp_path):
    detector = load(saved_torchvision(wrap(rcnn.state_dict()), tmp_path), device="cpu")
    assert detector.names == ["0", "1", "2", "3"]
    assert_same_as_model(detector, rcnn, sample_image())


def test_class_names_in_a_checkpoint(rcnn, tmp_path):
    detector = load(saved_torchvision({"model": rcnn.state_dict(), "classes": NAMES}, tmp_path))
    assert detector.names == ["__background__", *NAMES]


def test_safetensors_with_a_names_file(rcnn, tmp_path):
    safetensors.torch.save_file(rcnn.state_dict(), tmp_path / "m.safetensors")
    (tmp_path / "m.names").write_bytes(b"\xef\xbb\xbfcat\r\ndog\r\nhot dog\r\n")
    detector = load(f"torchvision:{SMALL_RCNN}@{tmp_path / 'm.safetensors'}")
    assert detector.names == ["__background__", "cat", "dog", "hot dog"]


def test_published_weights_in_a_file_equal_the_pretrained_builder(
    frozen_state, monkeypatch, tmp_path
):
    spec = saved_torchvision(frozen_state, tmp_path, RESNET)
    sha256 = hashlib.sha256((tmp_path / "weights.pth").read_bytes()).hexdigest()
    published = models.get_model_weights(RESNET).COCO_V1.value
    monkeypatch.setattr(published, "url", f"fasterrcnn_resnet50_fpn_coco-{sha256[:8]}.pth")
    monkeypatch.setattr(models.WeightsEnum, "get_state_dict", lambda *_, **__: frozen_state)
    pretrained = models.get_model(RESNET, weights="DEFAULT", **SIZES).eval()
    from_file = load(spec, device="cpu", **SIZES)
    by_name = load(f"torchvision:{RESNET}", device="cpu", **SIZES)
    assert (from_file.names[1], from_file.identity) == ("person", by_name.identity)
    assert from_file.settings_in_use.norm_eps == 0
    assert_same_as_model(from_file, pretrained, sample_image())


@pytest.mark.parametrize(
    ("recorded", "given", "eps"),
    [
        ({"args": argparse.Namespace(weights=None, weights_backbone="IMAGENET1K_V1")}, None, 1e-5),
        ({"args": {"weights": "FasterRCNN_ResNet50_FPN_Weights.COCO_V1"}}, None, 0),
        ({"norm_eps": np.float64(1e-5)}, None, 1e-5),
        ({"norm_eps": 0}, 1e-5, 1e-5),
        ({"args": argparse.Namespace(lr=0.1)}, None, None),
    ],
)
def test_norm_eps_is_read_or_asked_for(recorded, given, eps, frozen_state, tmp_path):
    saved_torchvision({"model": frozen_state, **recorded}, tmp_path)
    arguments = RESNET, str(tmp_path / "weights.pth"), given
    if eps is None:
        with pytest.raises(ModelError, match=r"norm_eps: 0.*norm_eps: 1e-5"):
            build(*arguments)
    else:
        assert build(*arguments)[0].backbone.body.bn1.eps == eps


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ssdlite320_mobilenet_v3_large", {}),
        ("ssdlite320_mobilenet_v3_large", {"weights_backbone": "IMAGENET1K_V1"}),
        ("retinanet_resnet50_fpn", SIZES),
        ("fcos_resnet50_fpn", SIZES),
        ("maskrcnn_resnet50_fpn", SIZES),
        ("keypointrcnn_resnet50_fpn", SIZES | {"num_keypoints": 5}),
    ],
)
def test_other_detectors(name, options, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        imagenet = models.mobilenet_v3_large().state_dict()
        patch.setattr(models.WeightsEnum, "get_state_dict", lambda *_, **__: imagenet)
        model = seeded_torchvision(name, **options)
    if name.startswith(("retinanet", "fcos")):
        model.head.classification_head.cls_logits.bias.data[0] = 0
    sizes = {key: options[key] for key in SIZES if key in options}
    detector = load(saved_torchvision(model.state_dict(), tmp_path, name), device="cpu", **sizes)
    assert len(detector.names) == 4
    if hasattr(model, "roi_heads"):  # masks and keypoints are slow, and do not affect the boxes
        model.roi_heads.mask_roi_pool = model.roi_heads.keypoint_roi_pool = None
    assert_same_as_model(detector, model, sample_image())
    if name.startswith("ssdlite"):  # its views are padded, unlike those of the others
        assert_hidden_pixels_never_matter(detector, sample_image())
        with pytest.raises(ModelError, match=r"min_size: 96.*does not apply"):
            load(model, **SIZES)


@pytest.mark.parametrize(
    "settings", [{"min_size": 200}, {"max_size": 300}, {"norm_eps": 0.01}, {"proposals": 7}]
)
def test_a_setting_matches_the_library_and_changes_the_identity(settings, rcnn):
    model = copy.deepcopy(rcnn)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.eps = settings.get("norm_eps", layer.eps)
    model.transform.min_size = (settings.get("min_size", 320),)
    model.transform.max_size = settings.get("max_size", 640)
    model.rpn._post_nms_top_n["testing"] = settings.get("proposals", 150)
    detector = load(rcnn, device="cpu", **settings)
    assert_same_as_model(detector, model, sample_image())
    assert detector.identity != load(rcnn, device="cpu").identity


def test_a_loaded_model_is_copied_and_identified_by_its_content(rcnn, tmp_path):
    model = copy.deepcopy(rcnn)
    model([tensor(sample_image()[:9])])  # leaves the scales of a thin image in RoIAlign's cache
    detector = load(model.train(), device="cpu")
    assert model.training and model.transform.fixed_size is None
    assert all(weight.requires_grad for weight in model.rpn.parameters())
    assert (
        detector.identity
        == load(saved_torchvision(rcnn.state_dict(), tmp_path), device="cpu").identity
    )

    model.roi_heads.nms_thresh = 0.3
    assert load(model, device="cpu").identity != detector.identity
    model.backbone.register_forward_hook(lambda *_: None)
    assert detector.identity.complete and not load(model, device="cpu").identity.complete
    model.roi_heads.box_predictor.cls_score.weight.data.zero_()
    assert_same_as_model(detector, copy.deepcopy(rcnn), sample_image())


def test_views_keep_the_scale_and_hide_their_pixels(rcnn, tmp_path):
    detector = load(saved_torchvision(rcnn.state_dict(), tmp_path))
    sizes = set()
    detector.model.transform.register_forward_hook(
        lambda _, __, out: sizes.update(out[0].image_sizes)
    )
    image = sample_image()[:400]
    detector.detect([Crop(image[:, :40], 0, 0, 640, 400), Crop.whole(image)], 0)
    assert sizes == {(320, 32), (320, 512)}
    assert_hidden_pixels_never_matter(detector, image)


def test_compiled_views_equal_those_of_pytorch_in_any_order(rcnn):
    hooked = copy.deepcopy(rcnn)
    hooked.backbone.register_forward_hook(lambda *_: None)
    compiled, eager = (load(model, device="cpu") for model in (rcnn, hooked))
    assert (compiled.identity.runtime, eager.identity.runtime) == ("openvino", "torch")
    assert compiled.family == eager.family == "r-cnn"
    crops = assorted_crops(sample_image())
    together = compiled.detect(crops, 0)
    for crop, found, expected in zip(crops, together, eager.detect(crops, 0), strict=True):
        assert found.equals(compiled.detect([crop], 0)[0])
        assert_same_within_rounding(found, expected)


def test_a_layer_that_openvino_lacks_keeps_the_model_in_pytorch(rcnn):
    model = copy.deepcopy(rcnn)
    model.backbone.fpn.layer_blocks[0].append(torch.nn.Hardshrink())
    assert load(model, device="cpu").identity.runtime == "torch"
    with torch.autocast("cpu"):
        assert load(rcnn, device="cpu").identity.runtime == "openvino"


def test_custom_code_sees_the_size_of_its_view_and_one_call_at_a_time(rcnn):
    events = []

    def forward(self, images):
        events.append(self.transform.fixed_size)
        time.sleep(0.05)
        found = type(self).forward(self, images)
        events.append("done")
        return found

    model = copy.deepcopy(rcnn)
    model.forward = MethodType(forward, model)
    detector, crop = load(model, device="cpu"), Crop(sample_image()[:400, :40], 0, 0, 640, 400)
    events.clear()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(detector.detect, [[crop]] * 2, [0] * 2))
    assert events == [(32, 320), "done"] * 2


def test_bf16_keeps_boxes_in_fp32(rcnn, tmp_path):
    detector = load(saved_torchvision(rcnn.state_dict(), tmp_path), "bf16", "cpu")
    boxes = torch.from_numpy(detector.detect([Crop.whole(sample_image()[:320, :320])], 0)[0].boxes)
    assert (boxes != boxes.bfloat16()).any()


def test_it_runs_end_to_end(rcnn, scenes, tmp_path):
    model = copy.deepcopy(rcnn)
    model.names = NAMES
    report = certify.run(
        model, scenes, config={"defense": {"lines": 2}}, limit=1, out=tmp_path / "run"
    )
    assert report.certified.anywhere.total == 3
    assert report.provenance.runtime == "openvino"


def test_no_layer_is_left_at_random_values(rcnn, tmp_path):
    state = rcnn.state_dict()
    del state["rpn.head.cls_logits.weight"]
    with pytest.raises(ModelError, match=r"Missing key.*rpn\.head\.cls_logits\.weight"):
        load(saved_torchvision(state, tmp_path))


def test_a_pickled_model_is_not_run(rcnn, tmp_path):
    with pytest.raises(ModelError, match="state_dict"):
        load(saved_torchvision(rcnn, tmp_path))


def test_a_checkpoint_cannot_call_a_function(rcnn, tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(ModelError, match="mkdir"):
        load(saved_torchvision({"model": rcnn.state_dict(), "extra": Call()}, tmp_path))
    assert not (tmp_path / "made").exists()
