"""An Ultralytics model whose PyTorch network is available, so that attacks can get gradients."""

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
from detectors.yolo.network import RawNetwork
from detectors.yolo.rtdetr import RtDetrNetwork


class TracedYolo(Yolo):
    """A `Yolo` that is also `Differentiable`. It takes the network, then `Yolo`'s arguments."""

    def __init__(self, network: RawNetwork | RtDetrNetwork, *parts: Any) -> None:
        super().__init__(*parts)
        self.network = network

    def trace(self, crop: TensorCrop, floor: float) -> tuple[Detections, torch.Tensor]:
        """See `Differentiable.trace`."""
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
            found, scores = self._quick.candidates(pixels.contiguous(), floor)
        return place.to_image(found), scores

    @cached_property
    def _quick(self) -> Any:
        """A copy of the network for gradients. It uses bf16 where that is fast and accurate."""
        network: Any = copy.deepcopy(self.network)
        vars(network).pop("forward", None)  # set by `lower_precision`, and bound to the original
        device = next(network.parameters()).device
        in_bf16 = network.tolerates_bf16 and has_quick_bf16(device)
        dtype = torch.bfloat16 if in_bf16 else torch.float32
        return network.to(dtype=dtype, memory_format=torch.channels_last)
