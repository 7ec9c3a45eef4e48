"""The class names of a torchvision detector, which the model itself does not store."""

from collections.abc import Mapping
from typing import Any

from torchvision.models import detection

from detectors.errors import ModelError

NAME_KEYS = ("names", "classes", "class_names", "categories")


def names_in(entries: Mapping[str, Any]) -> list[str] | None:
    """Return the class names among a checkpoint's entries or a model's attributes, if any."""
    for key in NAME_KEYS:
        if isinstance(names := entries.get(key), list | tuple):
            return [str(name) for name in names]
    return None


def class_names(model: Any, stated: list[str] | None) -> list[str]:
    """Return one name for each label of the model.

    Args:
        model: A torchvision detector.
        stated: The user's names, with or without the background. If None, a model with as many
            classes as the published one gets COCO's names, and any other gets numbers.

    Raises:
        ModelError: If the number of stated names does not fit the model.
    """
    count = _class_count(model)
    if stated is None:
        published = (
            detection.KeypointRCNN_ResNet50_FPN_Weights
            if isinstance(model, detection.KeypointRCNN)
            else detection.FasterRCNN_ResNet50_FPN_Weights
        )
        coco = list(published.DEFAULT.meta["categories"])
        return coco if count == len(coco) else [str(label) for label in range(count)]
    if len(stated) == count - 1 and not isinstance(model, detection.RetinaNet | detection.FCOS):
        return ["__background__", *stated]  # the other heads reserve label 0
    if len(stated) != count:
        raise ModelError(f"the head has {count} classes, but {len(stated)} are named")
    return stated


def _class_count(model: Any) -> int:
    if hasattr(model, "roi_heads"):
        return int(model.roi_heads.box_predictor.cls_score.out_features)
    head = model.head.classification_head
    return int(getattr(head, "num_classes", None) or head.num_columns)
