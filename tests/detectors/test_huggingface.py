import pytest
import torch

import certify
from certify.evidence.store import open_evidence
from certify.runs.reload import reload_detector
from detectors import Crop, ModelError, load
from detectors.gradients import TensorCrop
from detectors.huggingface import transformers
from detectors.loading import as_detector
from tests.support.compare import (
    assert_hidden_pixels_never_matter,
    assert_same_as_library,
    assert_same_within_rounding,
    assorted_crops,
    photo,
    sample_image,
)
from tests.support.networks import tiny_detr, tiny_huggingface

DETR = "facebook/detr-resnet-50"


def assert_same_as_transformers(source, image, floor, size=None, **settings):
    processor = transformers.AutoImageProcessor.from_pretrained(
        source, **{"size": size} if size else {}
    )
    model = transformers.AutoModelForObjectDetection.from_pretrained(source).eval()
    with torch.no_grad():
        outputs = model(**processor(images=image, return_tensors="pt"))
    (found,) = processor.post_process_object_detection(outputs, floor, [image.shape[:2]])
    detector = load(f"hf:{source}", device="cpu", **settings)
    assert_same_as_library(detector, image, found["boxes"], found["scores"], found["labels"], floor)
    return detector


def test_detr_matches_the_library_and_keeps_its_scale_in_views():
    image = photo()[:400]
    detector = assert_same_as_transformers(DETR, image, 0.5)
    assert detector.names[1] == "person"
    shapes = []
    detector.model.register_forward_pre_hook(
        lambda _, __, given: shapes.append(given["pixel_values"].shape[2:]), with_kwargs=True
    )
    detector.detect([Crop(image[:, :50], 0, 0, 640, 400), Crop(image[:3], 0, 0, 640, 400)], 0.5)
    assert sorted(shapes) == [(32, 1280), (800, 100)]
    assert (detector.family, detector.identity.runtime) == ("detr", "openvino")


def test_a_small_detr_with_another_size(tmp_path):
    folder, image = tiny_detr(tmp_path), sample_image()
    size = {"shortest_edge": 64, "longest_edge": 1333}
    detector = assert_same_as_transformers(folder, image, 0.01, size, min_size=64)
    assert detector.identity.runtime == "openvino"
    assert detector.identity.preprocessing.endswith(", min_size 64")
    assert_hidden_pixels_never_matter(detector, image)
    crops = assorted_crops(image)
    for crop, found in zip(crops, detector.detect(crops, 0.01), strict=True):
        assert found.equals(detector.detect([crop], 0.01)[0])
        assert_same_within_rounding(found, detector.trace(TensorCrop.of(crop), 0.01)[0])


def test_a_run_that_was_certified_on_pytorch_stays_there(scenes, tmp_path):
    detector = as_detector(f"hf:{tiny_detr(tmp_path / 'detr')}", device="cpu", keep_pytorch=True)
    run = tmp_path / "run"
    certify.run(detector, scenes, config={"defense": {"lines": 1}}, limit=1, out=run)
    assert detector.identity.runtime == "torch"
    assert certify.DefendedDetector.from_run(run).detector.identity == detector.identity
    with open_evidence(run) as evidence:
        assert reload_detector(evidence.record(), None, "cpu").identity == detector.identity


def test_a_fixed_input_size_cannot_be_changed(tmp_path):
    with pytest.raises(ModelError, match=r"min_size: 96.*does not apply"):
        load(f"hf:{tiny_huggingface(tmp_path, {'height': 64, 'width': 64})}", min_size=96)


@pytest.mark.parametrize(
    "size", [{"shortest_edge": 96, "longest_edge": 160}, {"height": 64, "width": 64}]
)
def test_a_folder_with_a_free_or_a_fixed_input(size, tmp_path):
    detector = assert_same_as_transformers(tiny_huggingface(tmp_path, size), sample_image(), 0.01)
    assert_hidden_pixels_never_matter(detector, sample_image())


def test_a_checkpoint_without_its_head_is_refused(tmp_path):
    folder = tiny_huggingface(tmp_path, {"height": 64, "width": 64})
    transformers.YolosModel.from_pretrained(folder).save_pretrained(folder)
    with pytest.raises(ModelError, match="has no weights for"):
        load(f"hf:{folder}")
