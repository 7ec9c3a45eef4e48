"""Object detectors behind one interface. A framework is imported only when a model needs it."""

from detectors.detections import Detections
from detectors.errors import ModelError
from detectors.loading import as_detector, load
from detectors.protocol import Crop, Detector, Identity, PlainDetector, Precision

__all__ = [
    "Crop",
    "Detections",
    "Detector",
    "Identity",
    "ModelError",
    "PlainDetector",
    "Precision",
    "as_detector",
    "load",
]
