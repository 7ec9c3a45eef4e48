"""Building a torchvision detector from published weights or from a user's checkpoint."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torchvision import models
from torchvision.ops import FrozenBatchNorm2d

from detectors.checkpoints import State, read_checkpoint, unwrap
from detectors.errors import ModelError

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
    checkpoint = read_checkpoint(path)
    state = unwrap(checkpoint, "backbone.")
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
