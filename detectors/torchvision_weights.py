"""Building a torchvision detector from published weights or from a user's checkpoint."""

import argparse
import hashlib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torchvision import models
from torchvision.models.detection import ssdlite
from torchvision.ops import FrozenBatchNorm2d

from detectors.checkpoints import State, read_checkpoint, unwrap
from detectors.errors import ModelError
from detectors.torchvision_names import class_names, names_in

# These builders set the eps of their frozen norm layers to 0 for the COCO_V1 weights. For any other
# weights, such as an ImageNet backbone, it stays 1e-5. A state dict does not show which was used.
_TWO_EPSILONS = {
    f"{kind}_resnet50_fpn" for kind in ("fasterrcnn", "maskrcnn", "keypointrcnn", "retinanet")
}
_COCO_V1_EPS, _USUAL_EPS = 0.0, 1e-5
# Where each head keeps its class logits, and how many sets of them a cell has.
_CLASS_LOGITS = {
    "roi_heads.box_predictor.cls_score.bias": {"rcnn": 1},
    "head.classification_head.cls_logits.bias": {"retinanet": 9, "fcos": 1},
    "head.classification_head.module_list.0.bias": {"ssd300": 4},
    "head.classification_head.module_list.0.1.bias": {"ssdlite": 6},
}
_KEYPOINT_LOGITS = "roi_heads.keypoint_predictor.kps_score_lowres.bias"


def build(name: str, weights: str, norm_eps: float | None) -> tuple[Any, list[str]]:
    """Build a detector, with every layer loaded.

    Args:
        name: The name of a torchvision builder.
        weights: A file, or the name of published weights such as `COCO_V1`.
        norm_eps: The user's value for the frozen norm layers, if one was given.

    Returns:
        The model and its class names.

    Raises:
        ModelError: If the weights do not fit the builder, or `norm_eps` is needed but unknown.
    """
    known = models.list_models(models.detection)
    if name not in known:
        raise ModelError(f"torchvision has no such detector; it has {', '.join(known)}")
    published = models.get_model_weights(name)
    if weights in published.__members__:
        chosen = published[weights]
        return models.get_model(name, weights=chosen), list(chosen.meta["categories"])
    path = Path(weights).expanduser()
    if not path.is_file():
        raise ModelError(f"no such file, and not one of {', '.join(published.__members__)}")
    checkpoint = read_checkpoint(path)
    state = unwrap(checkpoint, "backbone.")
    model = _architecture(name, state)
    if not any(
        key.startswith("backbone.") and key.endswith("num_batches_tracked") for key in state
    ):
        if norm_eps is None and name in _TWO_EPSILONS:
            norm_eps = _recorded_eps(checkpoint, path, published)
        _freeze_norms(model.backbone, norm_eps)
    model.load_state_dict(state, strict=True)
    return model, class_names(model, _stated_names(path, checkpoint))


def _architecture(name: str, state: State) -> Any:
    """Build the model whose layers have the shapes of the state dict, without any download."""
    sizes = {"num_classes": _class_count(name, state)}
    if name.startswith("keypointrcnn") and _KEYPOINT_LOGITS in state:
        sizes["num_keypoints"] = len(state[_KEYPOINT_LOGITS])
    model = models.get_model(name, weights=None, weights_backbone=None, **sizes)
    if name.startswith("ssdlite"):
        _fit_ssdlite_tail(model, state, sizes["num_classes"])
    return model


def _fit_ssdlite_tail(model: Any, state: State, classes: int) -> None:
    """The builder halves the backbone's last layers, unless it downloads ImageNet weights."""
    widths = [len(state[f"head.classification_head.module_list.{n}.0.0.weight"]) for n in range(6)]
    if widths[1] == model.head.classification_head.module_list[1][0][0].in_channels:
        return
    norm = partial(torch.nn.BatchNorm2d, eps=0.001, momentum=0.03)
    model.backbone = ssdlite._mobilenet_extractor(
        models.mobilenet_v3_large(norm_layer=norm), 6, norm
    )
    anchors = model.anchor_generator.num_anchors_per_location()
    model.head = ssdlite.SSDLiteHead(widths, anchors, classes, norm)


def _class_count(name: str, state: State) -> int:
    for key, families in _CLASS_LOGITS.items():
        for family, anchors in families.items():
            if family in name and key in state:
                return len(state[key]) // anchors
    raise ModelError(f"the checkpoint does not have the classification head of a {name}")


def _recorded_eps(checkpoint: Mapping[str, Any], path: Path, published: Any) -> float:
    """Find the eps that the model was trained with. It is never guessed."""
    arguments = checkpoint.get("args")  # torchvision's training script saves these
    arguments = vars(arguments) if isinstance(arguments, argparse.Namespace) else arguments
    recorded = {**(arguments if isinstance(arguments, Mapping) else {}), **checkpoint}
    if recorded.get("norm_eps") is not None:
        return float(recorded["norm_eps"])
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    for weights in published:
        # The name of a published file ends with the start of its hash.
        is_this_file = sha256.startswith(Path(weights.url).stem.rpartition("-")[2])
        start = published.__members__.get(str(recorded.get("weights")).rpartition(".")[2])
        if is_this_file or start is weights:
            return _COCO_V1_EPS if weights.name == "COCO_V1" else _USUAL_EPS
    if recorded.get("weights_backbone") and not recorded.get("weights"):
        return _USUAL_EPS
    raise ModelError(
        "the checkpoint does not record the eps of its frozen norm layers, and a wrong value "
        "changes the boxes. In the config's `detector:` section or in `load`, set `norm_eps: 0` if "
        "training started from torchvision's COCO weights, or `norm_eps: 1e-5` if it started from "
        "an ImageNet backbone. Use the value of your deployed model: model.backbone.body.bn1.eps"
    )


def _freeze_norms(module: torch.nn.Module, eps: float | None) -> None:
    for name, child in module.named_children():
        if isinstance(child, torch.nn.BatchNorm2d):
            frozen = FrozenBatchNorm2d(child.num_features, child.eps if eps is None else eps)
            setattr(module, name, frozen)
        else:
            _freeze_norms(child, eps)


def _stated_names(path: Path, checkpoint: Mapping[str, Any]) -> list[str] | None:
    if (beside := path.with_suffix(".names")).is_file():
        return [line.strip() for line in beside.read_text("utf-8-sig").strip().splitlines()]
    return names_in(checkpoint)
