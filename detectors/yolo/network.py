"""A YOLO network cut before its box decoding, and that decoding for the few cells that need it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit, logit, softmax

from detectors.boxes import Boxes, Ints
from detectors.detections import Detections
from detectors.runtimes import Outputs
from detectors.yolo.detector import MAX_BOXES, suppress


class RawNetwork(torch.nn.Module):
    """(batch, height, width, 3) uint8 to each level's box and class logits, channels last."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        *body, head = model.model
        branches = head.one2one if head.end2end else head.one2many
        self.body = torch.nn.ModuleList(body)
        self.sources = [layer.f for layer in body]
        self.levels = list(head.f)
        self.box_heads, self.class_heads = branches["box_head"], branches["cls_head"]

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        latest = pixels.permute(0, 3, 1, 2).float() / 255
        features: list[torch.Tensor] = []
        for layer, source in zip(self.body, self.sources, strict=True):
            if isinstance(source, int):
                latest = layer(latest if source == -1 else features[source])
            else:
                latest = layer([features[index] for index in source])
            features.append(latest)
        outputs = []
        for level, boxes, classes in zip(
            self.levels, self.box_heads, self.class_heads, strict=True
        ):
            scores = classes(features[level])
            outputs += [boxes(features[level]), scores, scores.amax(1, keepdim=True)]
        return tuple(output.permute(0, 2, 3, 1) for output in outputs)


@dataclass(frozen=True)
class RawDecoder:
    strides: list[float]
    nms_free: bool

    def __call__(self, outputs: Outputs, floor: float) -> Detections:
        levels = [
            self._level(outputs[3 * level : 3 * level + 3], stride, float(logit(floor)))
            for level, stride in enumerate(self.strides)
        ]
        found = Detections.join(levels)
        return found.best_first().take(slice(MAX_BOXES)) if self.nms_free else suppress(found)

    def _level(self, outputs: Outputs, stride: float, least_logit: float) -> Detections:
        box_logits, class_logits, best_logit = outputs
        y, x = np.nonzero(best_logit[..., 0] > np.float64(least_logit))
        classes = class_logits[y, x].astype(np.float64)
        if self.nms_free:  # such a head lets one cell report several classes
            cell, labels = np.nonzero(classes > least_logit)
        else:
            cell, labels = np.arange(len(y)), classes.argmax(axis=1)
        y, x = y[cell], x[cell]
        return Detections(
            cell_boxes(box_logits[y, x], x, y, stride), expit(classes[cell, labels]), labels
        )


def cell_boxes(box_logits: NDArray[np.float32], x: Ints, y: Ints, stride: float) -> Boxes:
    """In the network's input pixels, for the cells at `x, y`."""
    bins = box_logits.shape[-1] // 4
    sides = box_logits.astype(np.float64).reshape(-1, 4, bins)
    reach = (softmax(sides, axis=2) * np.arange(bins)).sum(2) if bins > 1 else sides[..., 0]
    centres = np.stack([x, y], axis=1) + 0.5
    return np.asarray(np.hstack([centres - reach[:, :2], centres + reach[:, 2:]]) * stride)
