"""torchvision's Faster R-CNN and its other detectors."""

import copy
import math
import threading
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.ops import FrozenBatchNorm2d

from detectors.detections import Detections
from detectors.fingerprints import runs_only_library_code, structure_hash
from detectors.gradients import TensorCrop
from detectors.protocol import Crop, Detector, Identity, LoadOptions, versions
from detectors.revisions import adapter_revision
from detectors.runtimes.torch import TorchSession, device_name, lower_precision, weights_hash
from detectors.runtimes.trunk import compile_trunk, with_parts
from detectors.settings import DetectorSettings
from detectors.torchvision_names import NAME_KEYS, class_names, names_in
from detectors.torchvision_weights import build

# RoIAlign's cache, a warning's flag, and the class names, which are recorded separately.
_NOT_STRUCTURE = ("scales", "map_levels", "_has_warned", *NAME_KEYS)


class Torchvision(Detector):
    """A torchvision detection model. It is modified, so it must not be used elsewhere."""

    def __init__(self, model: Any, names: list[str], options: LoadOptions) -> None:
        self._session = TorchSession(options.device)
        self._device, precision = self._session.device, options.precision
        self._lock = threading.Lock()  # in PyTorch, each crop sets its size on the one model
        self.model = model.to(self._device, torch.float32).eval().requires_grad_(False)
        self.names, self.source = names, f"a {type(model).__name__} object"
        self.settings = options.settings
        self.settings_in_use = _apply_settings(model, options.settings)
        self._proposals = self.settings_in_use.proposals
        self._fixed_size = model.transform.fixed_size
        self.family = "r-cnn" if self._proposals and not self._fixed_size else None
        sides = self._fixed_size or (model.transform.min_size[-1], model.transform.max_size)
        epsilons = sorted({layer.eps for layer in _batch_norms(model)})
        self.identity = Identity(
            weights=weights_hash(model),
            preprocessing=f"{type(model).__name__}, sides {sides}, norm eps {epsilons}, "
            f"settings {structure_hash(model, _NOT_STRUCTURE)[:16]}",
            runtime="torch",
            device=device_name(self._device),
            precision=precision,
            libraries=self._session.libraries
            | versions("torchvision")
            | adapter_revision("torchvision"),
            complete=runs_only_library_code(model),
        )
        if heads := getattr(model, "roi_heads", None):
            heads.mask_roi_pool = heads.keypoint_roi_pool = None  # only boxes are needed
            heads.box_roi_pool.scales = None
        # RoIAlign takes its scales from the first input, so that input must not be a thin crop.
        with self._session.inference():
            _fit(model, self._fixed_size or (256, 256), proposals=1)
            model([torch.zeros(3, 256, 256, device=self._device)])
        self._trunk, self._compiled = _Trunk(model), None
        if self.identity.complete and isinstance(model.backbone, BackboneWithFPN):
            self._compiled = compile_trunk(self._trunk, options, self._device)
        if self._compiled:
            self.identity, self.uses_a_core_a_crop = self._compiled.running(self.identity), True
        lower_precision(model.backbone, precision, self._device)

    def detect(self, crops: Iterable[Crop], floor: float) -> list[Detections]:
        """See `Detector.detect`."""
        # One crop per call, because the model would pad a batch to its largest member.
        tensors = map(TensorCrop.of, crops)
        if self._compiled:
            return self._compiled.map(map(self._trunk_input, tensors), self._after_trunk)
        with self._lock, self._session.inference():
            return [self.trace(crop, floor)[0] for crop in tensors]

    def trace(self, crop: TensorCrop, floor: float) -> tuple[Detections, torch.Tensor]:
        """See `Differentiable.trace`."""
        return _run(*self._fitted_to(crop))

    def _trunk_input(self, crop: TensorCrop) -> tuple[torch.Tensor, tuple[Any, TensorCrop]]:
        model, crop = self._fitted_to(crop)
        return model.transform([crop.planes / 255])[0].tensors, (model, crop)

    def _after_trunk(
        self, outputs: list[torch.Tensor], fitted: tuple[Any, TensorCrop]
    ) -> Detections:
        model, crop = fitted
        return _run(with_parts(model, self._trunk.parts_giving(outputs)), crop)[0]

    def _fitted_to(self, crop: TensorCrop) -> tuple[Any, TensorCrop]:
        """Return a model that resizes the crop as it would the whole image, and its input."""
        crop = crop.on_black() if self._fixed_size else crop
        transform = self.model.transform
        sides = crop.image_width, crop.image_height
        gain = min(transform.min_size[-1] / min(sides), transform.max_size / max(sides))
        at_whole_scale = max(int(crop.width * gain), 1), max(int(crop.height * gain), 1)
        # Each proposal costs the same time, so a view gets them in proportion to its area.
        share = crop.width * crop.height / (crop.image_width * crop.image_height)
        proposals = math.ceil((self._proposals or 0) * max(share, 0.1))
        model = self.model
        if self._compiled:  # crops run side by side, so each needs its own copy of what `_fit` sets
            fitted = ("transform", "rpn") if self._proposals else ("transform",)
            model = with_parts(model, {name: copy.copy(getattr(model, name)) for name in fitted})
        _fit(model, self._fixed_size or at_whole_scale, proposals)
        return model, replace(crop, planes=crop.planes.to(self._device))


class _Trunk(torch.nn.Module):
    """The backbone with its feature pyramid and, for an R-CNN, the layers that score anchors."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.backbone = model.backbone
        self.anchor_head = model.rpn.head if hasattr(model, "rpn") else None

    def forward(self, planes: torch.Tensor) -> tuple[torch.Tensor, ...]:
        levels = list(self.backbone(planes).values())
        logits, deltas = self.anchor_head(levels) if self.anchor_head else ([], [])
        return (*levels, *logits, *deltas)

    @cached_property
    def level_names(self) -> list[str]:
        """The names by which the model's heads choose their levels."""
        return list(self.backbone(torch.zeros(1, 3, 64, 64)))

    def parts_giving(self, outputs: list[torch.Tensor]) -> dict[str, Any]:
        """Return stand-ins for the trunk's layers in the model, which give these outputs."""
        count = len(self.level_names)
        levels = OrderedDict(zip(self.level_names, outputs, strict=False))
        parts: dict[str, Any] = {"backbone": lambda _: levels}
        if self.anchor_head:
            parts["rpn.head"] = lambda _: (outputs[count : 2 * count], outputs[2 * count :])
        return parts


def _fit(model: Any, size: tuple[int, int], proposals: int) -> None:
    model.transform.fixed_size = size
    if hasattr(model, "rpn"):
        model.rpn._post_nms_top_n = {"testing": proposals}


def _run(model: Any, crop: TensorCrop) -> tuple[Detections, torch.Tensor]:
    (found,) = model([crop.planes / 255])
    boxes = Detections.of(found["boxes"], found["scores"], found["labels"])
    return boxes.moved(crop.left, crop.top), found["scores"]


def load_torchvision(builder: str, weights: str, options: LoadOptions) -> Torchvision:
    """Build the named detector, with weights from a file or published ones such as `COCO_V1`."""
    return Torchvision(*build(builder, weights, options.settings.norm_eps), options)


def copy_torchvision(model: Any, options: LoadOptions) -> Torchvision:
    """Adapt a copy of a user's model, so that neither can change the other."""
    return Torchvision(copy.deepcopy(model), class_names(model, names_in(vars(model))), options)


def _apply_settings(model: Any, settings: DetectorSettings) -> DetectorSettings:
    """Change the model as the settings say, and return all the settings that it now uses."""
    transform, norms = model.transform, _batch_norms(model)
    epsilons = {layer.eps for layer in norms}
    own = {"norm_eps": epsilons.pop() if len(epsilons) == 1 else None}
    if not transform.fixed_size:
        own |= {"min_size": transform.min_size[-1], "max_size": transform.max_size}
    if hasattr(model, "rpn"):
        own["proposals"] = model.rpn.post_nms_top_n()
    in_use = settings.applied_to(DetectorSettings.model_construct(None, **own), adjustable=own)
    if not transform.fixed_size:
        transform.min_size, transform.max_size = (in_use.min_size,), in_use.max_size
    if settings.proposals is not None:
        model.rpn._post_nms_top_n["testing"] = settings.proposals
    if settings.norm_eps is not None:
        for layer in norms:
            layer.eps = settings.norm_eps
    return in_use


def _batch_norms(model: Any) -> list[Any]:
    kinds = (torch.nn.BatchNorm2d, torch.nn.SyncBatchNorm, FrozenBatchNorm2d)
    return [layer for layer in model.modules() if isinstance(layer, kinds)]
