"""A YOLO network as a `Detector`."""

from collections.abc import Callable, Iterable

from detectors.detections import Detections
from detectors.nms import survivors
from detectors.protocol import Crop, Detector, Grid, Identity, Precision, versions
from detectors.runtimes import Outputs, Runtime
from detectors.yolo.letterbox import Letterbox, Placement

# Ultralytics' defaults for `predict`.
NMS_IOU = 0.7
MAX_BOXES = 300
# Measured: YOLO certifies as much from this part of a view as from all of it, in half the time.
_VIEW_DEPTH = 0.4

Decode = Callable[[Outputs, float], Detections]  # outputs and a score floor to input-pixel boxes


class Yolo(Detector):
    source = "a YOLO model"

    def __init__(
        self,
        names: list[str],
        weights: str,
        precision: Precision,
        letterbox: Letterbox,
        runtime: Runtime,
        decode: Decode,
        libraries: dict[str, str],
    ) -> None:
        self.names = names
        self.letterbox = letterbox
        self._runtime, self._decode = runtime, decode
        self.view_depth = _VIEW_DEPTH if letterbox.stride else 1
        self.uses_a_core_a_crop = runtime.name == "openvino"
        self.identity = Identity(
            weights=weights,
            preprocessing=f"letterbox to {letterbox.width}x{letterbox.height}"
            + (f", stride {letterbox.stride}" if letterbox.stride else ", fixed"),
            runtime=runtime.name,
            device=runtime.device,
            precision=precision,
            libraries=runtime.libraries | libraries | versions("numpy", "opencv-python"),
        )

    def grid(self, width: int, height: int) -> tuple[Grid, Grid] | None:
        return self.letterbox.grid(width, height)

    def detect(self, crops: Iterable[Crop], floor: float) -> list[Detections]:
        def finish(outputs: Outputs, placement: Placement) -> Detections:
            return placement.to_image(self._decode(outputs, floor))

        return self._runtime.map(map(self.letterbox.fit, crops), finish)


def suppress(found: Detections) -> Detections:
    ranked = found.best_first()
    return ranked.take(survivors(ranked.boxes, ranked.labels, NMS_IOU, MAX_BOXES))
