"""torchvision's Faster R-CNN and its other detectors."""

import copy
import math
import threading
from collections.abc import Iterable
from typing import Any

import torch
from torchvision.ops import FrozenBatchNorm2d

from detectors.detections import Detections
from detectors.fingerprints import runs_only_library_code, structure_hash
from detectors.gradients import TensorCrop
from detectors.protocol import Crop, Detector, Identity, LoadOptions, versions
from detectors.revisions import adapter_revision
from detectors.runtimes.torch import TorchSession, device_name, lower_precision, weights_hash
from detectors.settings import DetectorSettings
from detectors.torchvision_names import NAME_KEYS, class_names, names_in
from detectors.torchvision_weights import build

# RoIAlign's cache, a warning's flag, and the class names, which are recorded separately.
_NOT_STRUCTURE = ("scales", "map_levels", "_has_warned", *NAME_KEYS)


class Torchvision(Detector):
    """A torchvision detection model. It is modified, so it must not be used elsewhere."""

    def __init__(self, model: Any, names: list[str], options: LoadOptions) -> None:
        self._session = TorchSession(options.device)
        self._device = self._session.device
        self._lock = threading.Lock()  # each crop sets its size on the model's one transform
        self.model = model.to(self._device, torch.float32).eval().requires_grad_(False)
        self.names, self.source = names, f"a {type(model).__name__} object"
        self.settings = options.settings
        self.settings_in_use = _apply_settings(model, options.settings)
        self._proposals = model.rpn.post_nms_top_n() if hasattr(model, "rpn") else 0
        self._fixed_size = model.transform.fixed_size
        sides = self._fixed_size or (model.transform.min_size[-1], model.transform.max_size)
        epsilons = sorted({layer.eps for layer in _batch_norms(model)})
        self.identity = Identity(
            weights=weights_hash(model),
            preprocessing=f"{type(model).__name__}, sides {sides}, norm eps {epsilons}, "
            f"settings {structure_hash(model, _NOT_STRUCTURE)[:16]}",
            runtime="torch",
            device=device_name(self._device),
            precision=options.precision,
            libraries=self._session.libraries
            | versions("torchvision")
            | adapter_revision("torchvision"),
            complete=runs_only_library_code(model),
        )
        if heads := getattr(model, "roi_heads", None):
            heads.mask_roi_pool = heads.keypoint_roi_pool = None  # only boxes are needed
            heads.box_roi_pool.scales = None
        lower_precision(model.backbone, options.precision, self._device)
        # RoIAlign takes its scales from the first input, so that input must not be a thin crop.
        with self._session.inference():
            model.transform.fixed_size = self._fixed_size or (256, 256)
            model([torch.zeros(3, 256, 256, device=self._device)])

    def detect(self, crops: Iterable[Crop], floor: float) -> list[Detections]:
        """See `Detector.detect`."""
        # One crop per call, because the model would pad a batch to its largest member.
        with self._lock, self._session.inference():
            return [self.trace(TensorCrop.of(crop), floor)[0] for crop in crops]

    def trace(self, crop: TensorCrop, floor: float) -> tuple[Detections, torch.Tensor]:
        """See `Differentiable.trace`."""
        crop = crop.on_black() if self._fixed_size else crop
        transform = self.model.transform
        sides = crop.image_width, crop.image_height
        gain = min(transform.min_size[-1] / min(sides), transform.max_size / max(sides))
        at_whole_scale = max(int(crop.width * gain), 1), max(int(crop.height * gain), 1)
        transform.fixed_size = self._fixed_size or at_whole_scale
        if self._proposals:
            # Each proposal costs the same time, so a view gets them in proportion to its area.
            share = crop.width * crop.height / (crop.image_width * crop.image_height)
            self.model.rpn._post_nms_top_n["testing"] = math.ceil(self._proposals * max(share, 0.1))
        (found,) = self.model([crop.planes.to(self._device) / 255])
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
    in_use = settings.applied_to(DetectorSettings.model_construct(None, **own), adjustable=own)
    if not transform.fixed_size:
        transform.min_size, transform.max_size = (in_use.min_size,), in_use.max_size
    if settings.norm_eps is not None:
        for layer in norms:
            layer.eps = settings.norm_eps
    return in_use


def _batch_norms(model: Any) -> list[Any]:
    kinds = (torch.nn.BatchNorm2d, torch.nn.SyncBatchNorm, FrozenBatchNorm2d)
    return [layer for layer in model.modules() if isinstance(layer, kinds)]
