"""YOLO-World and YOLOE with fixed classes. Their embeddings are read from the model."""

from typing import Any

import torch

from detectors.errors import ModelError
from detectors.yolo.library import modules, tasks
from detectors.yolo.network import RawNetwork, layer_input


class PromptedNetwork(RawNetwork):
    """A `RawNetwork` that scores each cell against one embedding per class."""

    embeddings: torch.Tensor

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        head = model.model[-1]
        self.comparisons = head.one2one_cv4 if head.end2end else head.cv4
        self.register_buffer("embeddings", class_embeddings(model).detach().float().clone())

    def _features(self, planes: torch.Tensor) -> list[Any]:
        text = self.embeddings.expand(planes.shape[0], -1, -1)
        features: list[Any] = []
        for layer, source in zip(self.body, self.sources, strict=True):
            given = layer_input(source, features) if features else planes
            if isinstance(layer, modules.ImagePoolingAttn):
                text = layer(given, text)
                features.append(given)
            elif isinstance(layer, modules.C2fAttn):
                features.append(layer(given, text))
            else:
                features.append(layer(given))
        return features

    def _class_logits(self, number: int, features: torch.Tensor) -> Any:
        return self.comparisons[number](super()._class_logits(number, features), self.embeddings)


def is_prompted(model: Any) -> bool:
    """Whether the model needs embeddings. A fused YOLOE has them in its weights instead."""
    has_prompts = isinstance(model, tasks.WorldModel | tasks.YOLOEModel)
    return has_prompts and not getattr(model.model[-1], "is_fused", False)


def class_embeddings(model: Any) -> Any:
    """Return the (1, classes, width) embeddings that `set_classes` stored in a model.

    Raises:
        ModelError: If the model does not have exactly one embedding per class.
    """
    stored = getattr(model, "txt_feats" if isinstance(model, tasks.WorldModel) else "pe", None)
    if stored is None or stored.shape[:2] != (1, len(model.names)):
        raise ModelError(
            "this open-vocabulary model has no fixed classes; in Ultralytics, call "
            "model.set_classes([...]) and then model.save(FILE)"
        )
    return stored
