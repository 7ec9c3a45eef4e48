"""A YOLO checkpoint, whose network can also be run with gradients."""

import copy
from functools import cached_property
from typing import Any

import torch
from torch.nn.functional import interpolate, pad

from detectors.detections import Detections
from detectors.gradients import TensorCrop
from detectors.runtimes.torch import has_quick_bf16
from detectors.yolo.detector import Yolo
from detectors.yolo.letterbox import GREY
from detectors.yolo.network import RawNetwork, cell_boxes


class TracedYolo(Yolo):
    def __init__(self, network: RawNetwork, strides: list[float], **parts: Any) -> None:
        super().__init__(**parts)
        self.network, self._strides = network, strides

    def trace(self, crop: TensorCrop, floor: float) -> tuple[Detections, torch.Tensor]:
        place = self.letterbox.place(
            crop.left, crop.top, crop.width, crop.height, crop.image_width, crop.image_height
        )
        x, y, parameter = place.x, place.y, next(self._quick.parameters())
        planes = crop.planes[None].to(parameter.device)
        if planes.shape[2:] != (y.length, x.length):
            planes = interpolate(planes, (y.length, x.length), mode="bilinear")
        pixels = pad(planes, (x.before, x.after, y.before, y.after), value=GREY).permute(0, 2, 3, 1)
        with torch.autocast(
            parameter.device.type, torch.bfloat16, enabled=parameter.dtype == torch.bfloat16
        ):
            outputs = [output[0] for output in self._quick(pixels.contiguous())]
        found, scores = [], []
        for level, stride in enumerate(self._strides):
            box_logits, class_logits, best = outputs[3 * level : 3 * level + 3]
            rows, columns = torch.nonzero(best[..., 0].sigmoid() > floor, as_tuple=True)
            sides = box_logits[rows, columns].detach().float().cpu().numpy()
            boxes = cell_boxes(sides, columns.cpu().numpy(), rows.cpu().numpy(), stride)
            # Every class of a cell counts, since lowering its best can bring out another.
            each = class_logits[rows, columns].float().sigmoid()
            cell, label = torch.nonzero(each > floor, as_tuple=True)
            scores.append(each[cell, label])
            found.append(Detections.of(boxes[cell.cpu().numpy()], scores[-1], label))
        return place.to_image(Detections.join(found)), torch.cat(scores)

    @cached_property
    def _quick(self) -> torch.nn.Module:
        """A copy laid out for speed, and in bf16 where that is quick: gradients need no more."""
        network: Any = copy.deepcopy(self.network)
        vars(network).pop("forward", None)  # a lowered precision's, bound to the original
        device = next(network.parameters()).device
        dtype = torch.bfloat16 if has_quick_bf16(device) else torch.float32
        quick: torch.nn.Module = network.to(dtype=dtype, memory_format=torch.channels_last)
        return quick
