"""Building a torchvision detector from published weights or from a user's checkpoint."""

import argparse
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torchvision import models
from torchvision.ops import FrozenBatchNorm2d

from detectors.errors import ModelError

State = dict[str, torch.Tensor]

_STATE_KEYS = ("model", "state_dict", "model_state_dict", "model_state", "net")
_NAME_KEYS = ("names", "classes", "class_names", "categories")
# With COCO weights, these builders freeze their norm layers and set eps to 0.
_ZERO_EPS = {
    f"{kind}_resnet50_fpn" for kind in ("fasterrcnn", "maskrcnn", "keypointrcnn", "retinanet")
}
# Where each head keeps its class logits, and how many sets of them a cell has.
_CLASS_LOGITS = {
    "roi_heads.box_predictor.cls_score.bias": {"rcnn": 1},
    "head.classification_head.cls_logits.bias": {"retinanet": 9, "fcos": 1},
    "head.classification_head.module_list.0.bias": {"ssd300": 4},
    "head.classification_head.module_list.0.1.bias": {"ssdlite": 6},
}


def build(name: str, weights: str) -> tuple[Any, list[str]]:
    """The model and its class names. `weights` is a file, or a name such as `COCO_V1`."""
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
    checkpoint = _read(path)
    state = _unwrap(checkpoint)
    count = _class_count(name, state)
    model = models.get_model(name, weights=None, weights_backbone=None, num_classes=count)
    if not any(
        key.startswith("backbone.") and key.endswith("num_batches_tracked") for key in state
    ):
        _freeze_norms(model.backbone, 0.0 if name in _ZERO_EPS else None)
    model.load_state_dict(state, strict=True)
    names = _stated_names(path, checkpoint)
    coco = list(published["DEFAULT"].meta["categories"])
    if names is None:
        return model, coco if count == len(coco) else [str(label) for label in range(count)]
    if len(names) == count - 1 and not name.startswith(("retinanet", "fcos")):
        names = ["__background__", *names]  # these heads reserve label 0
    if len(names) != count:
        raise ModelError(f"the head has {count} classes, but {len(names)} are named")
    return model, names


def _read(path: Path) -> Any:
    if path.suffix == ".safetensors":
        return safetensors.torch.load_file(path)
    try:
        # torchvision's own training script saves its arguments beside the weights.
        with torch.serialization.safe_globals([argparse.Namespace]):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise ModelError(
            "the file holds more than weights, or is damaged; save it with "
            "torch.save(model.state_dict(), FILE)"
        ) from error


def _unwrap(checkpoint: Any) -> State:
    if isinstance(checkpoint, Mapping):
        for wrapper in _STATE_KEYS:
            if isinstance(checkpoint.get(wrapper), Mapping):
                return _unwrap(checkpoint[wrapper])
        # DataParallel, torch.compile and Lightning each put a prefix on every key.
        prefixes = {
            key.partition("backbone.")[0] for key in map(str, checkpoint) if "backbone." in key
        }
        if len(prefixes) == 1:
            (prefix,) = prefixes
            return {key.removeprefix(prefix): value for key, value in checkpoint.items()}
    raise ModelError(
        f"found no single detector's weights at the top or under {', '.join(_STATE_KEYS)}"
    )


def _class_count(name: str, state: State) -> int:
    for key, families in _CLASS_LOGITS.items():
        for family, anchors in families.items():
            if family in name and key in state:
                return len(state[key]) // anchors
    raise ModelError(f"the checkpoint has no class head of a {name}")


def _freeze_norms(module: torch.nn.Module, eps: float | None) -> None:
    for name, child in module.named_children():
        if isinstance(child, torch.nn.BatchNorm2d):
            setattr(
                module,
                name,
                FrozenBatchNorm2d(child.num_features, child.eps if eps is None else eps),
            )
        else:
            _freeze_norms(child, eps)


def _stated_names(path: Path, checkpoint: Mapping[str, Any]) -> list[str] | None:
    if (beside := path.with_suffix(".names")).is_file():
        return [line.strip() for line in beside.read_text("utf-8-sig").strip().splitlines()]
    for key in _NAME_KEYS:
        if isinstance(names := checkpoint.get(key), list | tuple):
            return [str(name) for name in names]
    return None
