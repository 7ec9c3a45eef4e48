"""torchvision's Faster R-CNN and its other detectors."""

import math
import threading
from collections.abc import Iterable
from typing import Any

import torch

from detectors.detections import Detections
from detectors.gradients import TensorCrop
from detectors.protocol import Crop, Detector, Identity, Precision, versions
from detectors.runtimes.torch import (
    choose_device,
    device_name,
    exact_inference,
    lower_precision,
    weights_hash,
)
from detectors.torchvision_weights import build


class Torchvision(Detector):
    """Takes over `model`, which must not be used elsewhere afterwards."""

    source = "a torchvision model"

    def __init__(
        self, model: Any, names: list[str], precision: Precision = "fp32", device: str | None = None
    ) -> None:
        self._device = choose_device(device)
        self.names = names
        self._lock = threading.Lock()  # each crop sets the size on the one shared transform
        self.model = model.to(self._device).eval().requires_grad_(False)
        self._proposals = model.rpn.post_nms_top_n() if hasattr(model, "rpn") else 0
        self._fixed_size = model.transform.fixed_size
        epsilons = sorted({layer.eps for layer in model.modules() if hasattr(layer, "eps")})
        sides = self._fixed_size or (model.transform.min_size[-1], model.transform.max_size)
        self.identity = Identity(
            weights=weights_hash(model),
            preprocessing=f"{type(model).__name__}, sides {sides}, norm eps {epsilons}",
            runtime="torch",
            device=device_name(self._device),
            precision=precision,
            libraries=versions("torch", "torchvision"),
        )
        if heads := getattr(model, "roi_heads", None):
            heads.mask_roi_pool = heads.keypoint_roi_pool = None  # only boxes are wanted
        lower_precision(model.backbone, precision, self._device)
        # RoIAlign fixes its scales from the first input it sees, so that must not be a thin crop.
        with exact_inference(self._device):
            model.transform.fixed_size = self._fixed_size or (256, 256)
            model([torch.zeros(3, 256, 256, device=self._device)])

    def detect(self, crops: Iterable[Crop], floor: float) -> list[Detections]:
        # One crop a call: the model would pad a batch to its largest member.
        with self._lock, exact_inference(self._device):
            return [self.trace(TensorCrop.of(crop), floor)[0] for crop in crops]

    def trace(self, crop: TensorCrop, floor: float) -> tuple[Detections, torch.Tensor]:
        crop = crop.on_black() if self._fixed_size else crop
        transform = self.model.transform
        sides = crop.image_width, crop.image_height
        gain = min(transform.min_size[-1] / min(sides), transform.max_size / max(sides))
        at_whole_scale = max(int(crop.width * gain), 1), max(int(crop.height * gain), 1)
        transform.fixed_size = self._fixed_size or at_whole_scale
        if self._proposals:
            # As dense as on the whole image. The box head takes the same time for each.
            share = crop.width * crop.height / (crop.image_width * crop.image_height)
            self.model.rpn._post_nms_top_n["testing"] = math.ceil(self._proposals * max(share, 0.1))
        (found,) = self.model([crop.planes.to(self._device) / 255])
        boxes = Detections.of(found["boxes"], found["scores"], found["labels"])
        return boxes.moved(crop.left, crop.top), found["scores"]


def load_torchvision(spec: str, precision: Precision, device: str | None) -> Torchvision:
    name, _, weights = spec.partition("@")
    return Torchvision(*build(name, weights or "DEFAULT"), precision, device)
