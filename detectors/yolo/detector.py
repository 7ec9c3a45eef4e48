"""An Ultralytics network as a `Detector`."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from detectors.detections import Detections
from detectors.nms import survivors
from detectors.protocol import Crop, Detector, Grid, Identity, versions
from detectors.runtimes import Outputs, Runtime
from detectors.settings import DetectorSettings
from detectors.yolo.letterbox import Letterbox, Placement

# Ultralytics' defaults for `predict`.
NMS_IOU = 0.7
MAX_BOXES = 300
# YOLO was measured to certify as much with this view depth as with full views, in half the time.
_VIEW_DEPTH = 0.4

# From the network's outputs and a score floor to candidate boxes, in the input's coordinates.
Decode = Callable[[Outputs, float], Detections]


@dataclass(frozen=True)
class Origin:
    """Which model a detector was made from.

    Attributes:
        names: The class name of each label.
        weights: The SHA-256 hash of the weights.
        own_settings: The settings that Ultralytics' `predict` uses for this model by default.
        libraries: The versions that the boxes depend on, other than the runtime's.
    """

    names: list[str]
    weights: str
    own_settings: DetectorSettings
    libraries: dict[str, str]


class Yolo(Detector):
    """Resizes each crop, runs the network on it, decodes the boxes and selects among them."""

    source = "an Ultralytics model"

    def __init__(
        self,
        origin: Origin,
        settings: DetectorSettings,
        precision: str,
        letterbox: Letterbox,
        runtime: Runtime,
        decode: Decode,
    ) -> None:
        self.names, self.settings_in_use = origin.names, settings
        self.letterbox = letterbox
        self._runtime, self._decode = runtime, decode
        self.view_depth = _VIEW_DEPTH if letterbox.stride else 1
        self.uses_a_core_a_crop = runtime.name == "openvino"
        changed = settings.differences(origin.own_settings)
        changed.pop("imgsz", None)  # the letterbox states the size
        self.identity = Identity(
            weights=origin.weights,
            preprocessing=", ".join([str(letterbox), *(f"{k} {v}" for k, v in changed.items())]),
            runtime=runtime.name,
            device=runtime.device,
            precision=precision,
            libraries=runtime.libraries | origin.libraries | versions("numpy", "opencv-python"),
        )

    def grid(self, width: int, height: int) -> tuple[Grid, Grid] | None:
        """See `Detector.grid`."""
        return self.letterbox.grid(width, height)

    def detect(self, crops: Iterable[Crop], floor: float) -> list[Detections]:
        """See `Detector.detect`."""

        def finish(outputs: Outputs, placement: Placement) -> Detections:
            return placement.to_image(select(self._decode(outputs, floor), self.settings_in_use))

        return self._runtime.map(map(self.letterbox.fit, crops), finish)


def select(candidates: Detections, settings: DetectorSettings) -> Detections:
    """Keep the best `max_det` boxes of one crop, after NMS if the settings have an `nms_iou`."""
    ranked = candidates.best_first()
    if settings.nms_iou is None:
        return ranked.take(slice(settings.max_det))
    groups = np.zeros_like(ranked.labels) if settings.agnostic_nms else ranked.labels
    return ranked.take(survivors(ranked.boxes, groups, settings.nms_iou, settings.max_det))


def input_size(settings: DetectorSettings, stride: int) -> tuple[int, int]:
    """Return `imgsz` as width and height, rounded up to the stride as Ultralytics does."""
    assert settings.imgsz is not None
    sides = settings.imgsz if isinstance(settings.imgsz, tuple) else (settings.imgsz,) * 2
    height, width = (math.ceil(side / stride) * stride for side in sides)
    return width, height
