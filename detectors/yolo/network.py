"""A YOLO network without its box decoding, which is then done only for the cells that need it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit, logit, softmax

from detectors.boxes import Boxes, Ints
from detectors.detections import Detections
from detectors.runtimes import Outputs


class RawNetwork(torch.nn.Module):
    """Maps (batch, height, width, 3) uint8 to the box logits and the class logits of each level.

    The outputs have their channels first. OpenVINO would take an eighth longer to put them last.
    """

    tolerates_bf16 = True

    def __init__(self, model: Any) -> None:
        super().__init__()
        *body, head = model.model
        branches = head.one2one if head.end2end else head.one2many
        self.body = torch.nn.ModuleList(body)
        self.sources = [layer.f for layer in body]
        self.levels, self.strides = list(head.f), head.stride.tolist()
        self.box_heads, self.class_heads = branches["box_head"], branches["cls_head"]

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Run the network on a batch of images."""
        features = self._features(to_planes(pixels))
        outputs = []
        for number, level in enumerate(self.levels):
            boxes = self.box_heads[number](features[level])
            outputs += [boxes, self._class_logits(number, features[level])]
        return tuple(outputs)

    def candidates(self, pixels: torch.Tensor, floor: float) -> tuple[Detections, torch.Tensor]:
        """Return the boxes above `floor` for a batch of one, and their scores with gradients."""
        outputs = [output[0].permute(1, 2, 0) for output in self(pixels)]
        found, scores = [], []
        for level, stride in enumerate(self.strides):
            box_logits, class_logits = outputs[2 * level : 2 * level + 2]
            best = class_logits.detach().amax(2)
            rows, columns = torch.nonzero(best.sigmoid() > floor, as_tuple=True)
            sides = box_logits[rows, columns].detach().float().cpu().numpy()
            boxes = _cell_boxes(sides, columns.cpu().numpy(), rows.cpu().numpy(), stride)
            # All classes of a cell count, because lowering the best one can bring out another.
            each = class_logits[rows, columns].float().sigmoid()
            cell, label = torch.nonzero(each > floor, as_tuple=True)
            scores.append(each[cell, label])
            found.append(Detections.of(boxes[cell.cpu().numpy()], scores[-1], label))
        return Detections.join(found), torch.cat(scores)

    def _features(self, planes: torch.Tensor) -> list[Any]:
        features: list[Any] = []
        for layer, source in zip(self.body, self.sources, strict=True):
            features.append(layer(layer_input(source, features) if features else planes))
        return features

    def _class_logits(self, number: int, features: torch.Tensor) -> Any:
        return self.class_heads[number](features)


def to_planes(pixels: torch.Tensor) -> torch.Tensor:
    """Convert (batch, height, width, 3) from 0 to 255 into the input that Ultralytics expects."""
    return pixels.permute(0, 3, 1, 2).float() / 255


def layer_input(source: int | list[int], features: list[Any]) -> Any:
    """Return the output or outputs of earlier layers that a layer names as its input."""
    return features[source] if isinstance(source, int) else [features[index] for index in source]


@dataclass(frozen=True)
class RawDecoder:
    """Decodes the outputs of a `RawNetwork`.

    Attributes:
        strides: The size of a cell at each level, in input pixels.
        every_class: Whether a cell gives a box for every class above the floor, as an NMS-free
            head does. Otherwise it gives a box for its best class only.
    """

    strides: list[float]
    every_class: bool

    def __call__(self, outputs: Outputs, floor: float) -> Detections:
        return Detections.join(
            [
                self._level(outputs[2 * level : 2 * level + 2], stride, float(logit(floor)))
                for level, stride in enumerate(self.strides)
            ]
        )

    def _level(self, outputs: Outputs, stride: float, least_logit: float) -> Detections:
        y, x = np.nonzero(outputs[1].max(axis=0) > np.float64(least_logit))
        if not len(y):
            return Detections.join([])
        box_logits, class_logits = (output.transpose(1, 2, 0) for output in outputs)
        classes = class_logits[y, x].astype(np.float64)
        if self.every_class:
            cell, labels = np.nonzero(classes > least_logit)
        else:
            cell, labels = np.arange(len(y)), classes.argmax(axis=1)
        y, x = y[cell], x[cell]
        return Detections(
            _cell_boxes(box_logits[y, x], x, y, stride), expit(classes[cell, labels]), labels
        )


def _cell_boxes(box_logits: NDArray[np.float32], x: Ints, y: Ints, stride: float) -> Boxes:
    """Return the boxes of the cells at `x, y`, in the input's coordinates."""
    bins = box_logits.shape[-1] // 4
    sides = box_logits.astype(np.float64).reshape(-1, 4, bins)
    reach = (softmax(sides, axis=2) * np.arange(bins)).sum(2) if bins > 1 else sides[..., 0]
    centres = np.stack([x, y], axis=1) + 0.5
    return np.asarray(np.hstack([centres - reach[:, :2], centres + reach[:, 2:]]) * stride)
