"""Stopping a run whose model is being misread."""

from collections.abc import Iterable

from detectors.detections import Detections
from detectors.errors import ModelError
from detectors.protocol import Crop, Detector, Grid


class CheckedDetector(Detector):
    """Passes on a detector's boxes, but raises `ModelError` for an impossible score or label.

    Use it only on clean images. Under attack, the defence must accept any output.
    """

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self.names, self.identity, self.source = detector.names, detector.identity, detector.source
        self.view_depth, self.family = detector.view_depth, detector.family
        self.uses_a_core_a_crop = detector.uses_a_core_a_crop

    def grid(self, width: int, height: int) -> tuple[Grid, Grid] | None:
        """See `Detector.grid`."""
        return self._detector.grid(width, height)

    def detect(self, crops: Iterable[Crop], floor: float) -> list[Detections]:
        """See `Detector.detect`."""
        results = self._detector.detect(crops, floor)
        found = Detections.join(results)
        # Some detectors pad their output with empty boxes whose score and label are -1.
        x1, y1, x2, y2 = found.boxes.T
        found = found.take((x2 > x1) & (y2 > y1))
        if len(outside := found.scores[(found.scores < 0) | (found.scores > 1)]):
            raise ModelError(
                f"it returned the score {outside[0]:g}, but scores must be from 0 to 1. Check that "
                "it returns probabilities, and that its output is (boxes, scores, labels)"
            )
        labels, classes = found.above(floor).labels, len(self.names)
        if len(unnamed := labels[(labels < 0) | (labels >= classes)]):
            raise ModelError(
                f"it returned the label {unnamed[0]}, but `names` has {classes} entries"
            )
        return results
