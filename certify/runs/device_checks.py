"""Checking on one image that a device computes what a certificate assumes."""

from dataclasses import dataclass
from time import perf_counter

import numpy as np

from certify.defense.passes import VIEW_FLOOR
from certify.defense.settings import Defense
from certify.defense.views import Views
from certify.errors import ModelError
from detectors.boxes import Floats
from detectors.detections import Detections
from detectors.factory import Wrapped
from detectors.loading import Model, as_detector
from detectors.protocol import Crop, Detector, Pixels, is_cpu

ROUNDING = 1e-3  # how much results on a GPU may differ between two calls
_LOW_PRECISION_ROUNDING = 0.1
_FLOOR = 0.01  # well below the scores that are compared, so that rounding loses no box
_BOXES_PER_PASS = 10
# Rounding can change which of two boxes NMS keeps, so a few boxes may have no close match.
_UNMATCHED_SHARE, _UNMATCHED_BOXES = 0.1, 4
_LEAST_BOXES = 10
_LEFT, _RIGHT, _TOP, _BOTTOM = 1, 2, 3, 4  # positions among the passes; 0 is the whole image

REPEATS = "Results repeat"
HIDDEN_PIXELS = "Hidden pixels change no view"
SAME_AS_CPU = "Same boxes as the CPU in fp32"


@dataclass(frozen=True)
class DeviceCheck:
    """The result of one check.

    Attributes:
        name: What was checked.
        passed: None if the check could not be made.
        detail: What was measured, or why the check could not be made.
    """

    name: str
    passed: bool | None
    detail: str


@dataclass(frozen=True)
class DeviceChecks:
    """The results of all checks on one image.

    Attributes:
        checks: Each check.
        enough_boxes: False if the detector finds too little in the image for a pass to count.
        seconds_per_pass: The mean time of one pass, after the first call.
    """

    checks: list[DeviceCheck]
    enough_boxes: bool
    seconds_per_pass: float

    @property
    def failed(self) -> list[DeviceCheck]:
        """The checks that were made and did not pass."""
        return [check for check in self.checks if check.passed is False]


def on_accelerator(detector: Detector) -> bool:
    """Whether the detector is known to run on a device other than the CPU."""
    identity = detector.identity
    return not isinstance(detector, Wrapped) and not is_cpu(identity.runtime, identity.device)


def cpu_reference(model: Model, detector: Detector) -> Detector | None:
    """Load `model` again, on the CPU in fp32, for comparison with `detector`.

    Args:
        model: What the user gave. A loaded detector is loaded again from its file.
        detector: The detector that was made from `model`.

    Returns:
        None if the model cannot be loaded like this, as for a factory or a TensorRT engine.
    """
    try:
        source = detector.source if model is detector else model
        reference = as_detector(source, "fp32", "cpu", detector.settings)
    except ModelError:
        return None
    return reference if reference.identity.weights == detector.identity.weights else None


def check_device(
    detector: Detector, reference: Detector | None, image: Pixels, defense: Defense
) -> DeviceChecks:
    """Run the checks on the whole image and on its four halves.

    Args:
        detector: The detector to check.
        reference: The same model on the CPU in fp32. Without one, the boxes are not compared.
        image: An image with objects that the detector finds.
        defense: It decides whether a view is a crop or a masked image.

    Returns:
        The results. A failed check raises no error.
    """
    height, width = image.shape[:2]
    x, y = max(width // 2, 1), max(height // 2, 1)
    # Opposite halves have one shape, so a runtime that batches views puts them together.
    rects = [(0, 0, x, height), (width - x, 0, width, height)]
    rects += [(0, 0, width, y), (0, height - y, width, height)]
    halves = Views(width, height, np.array(rects))

    def passes(model: Detector, pixels: Pixels) -> list[Detections]:
        found = model.detect([Crop.whole(pixels)], _FLOOR)
        found += model.detect(halves.crops(pixels, masked=defense.views == "mask"), _FLOOR)
        return [boxes.within(width, height).above(_FLOOR).best_first() for boxes in found]

    first, start = passes(detector, image), perf_counter()
    second = passes(detector, image)
    seconds_per_pass = (perf_counter() - start) / len(second)
    # The check of hidden pixels allows rounding only to a device that needs it to repeat itself.
    noise = next((limit for limit in (0, ROUNDING) if _equal(first, second, limit)), None)
    if noise is None:
        checks = [
            DeviceCheck(REPEATS, False, "the same pixels gave other boxes a second time"),
            DeviceCheck(HIDDEN_PIXELS, None, "it needs results that repeat"),
        ]
    else:
        clean = [
            max(pair, key=lambda at: len(first[at])) for pair in ((_LEFT, _RIGHT), (_TOP, _BOTTOM))
        ]
        attacked = passes(detector, _noise_outside(image, halves.take(np.array(clean) - 1)))
        hidden = _equal([second[at] for at in clean], [attacked[at] for at in clean], noise)
        how = f"within {noise:g}" if noise else "exactly"
        detail = how if hidden else "noise outside a view changed that view's boxes"
        checks = [DeviceCheck(REPEATS, True, how), DeviceCheck(HIDDEN_PIXELS, hidden, detail)]
    if reference is None:
        checks.append(DeviceCheck(SAME_AS_CPU, None, _why_no_reference(detector)))
    else:
        expected = passes(reference, image)
        checks.append(_compare(first, expected, max(width, height), detector.identity.precision))
    # Each box is counted from both sides when two detectors are compared.
    enough = 2 * sum(len(_best(found)) for found in first) >= _LEAST_BOXES and any(first[1:])
    return DeviceChecks(checks, enough, seconds_per_pass)


def _equal(ours: list[Detections], theirs: list[Detections], tolerance: float) -> bool:
    return all(one.equals(other, tolerance) for one, other in zip(ours, theirs, strict=True))


def _noise_outside(image: Pixels, views: Views) -> Pixels:
    attacked = np.random.default_rng(0).integers(0, 256, image.shape, np.uint8)
    for left, top, right, bottom in views.rects.tolist():
        attacked[top:bottom, left:right] = image[top:bottom, left:right]
    return attacked


def _why_no_reference(detector: Detector) -> str:
    if isinstance(detector, Wrapped):
        return "this detector chooses its own device"
    if not on_accelerator(detector) and detector.identity.precision == "fp32":
        return "it already runs there"
    return "this model cannot be loaded there"


def _compare(
    found: list[Detections], expected: list[Detections], long_side: int, precision: str
) -> DeviceCheck:
    tolerance = ROUNDING if precision == "fp32" else _LOW_PRECISION_ROUNDING
    differences = np.concatenate(
        [
            _differences(_best(one), other, long_side)
            for pair in zip(found, expected, strict=True)
            for one, other in (pair, pair[::-1])
        ]
    )
    count, unmatched = len(differences), int((differences > tolerance).sum())
    if not count:
        return DeviceCheck(SAME_AS_CPU, None, "there are no boxes to compare")
    return DeviceCheck(
        SAME_AS_CPU,
        unmatched <= max(_UNMATCHED_BOXES, _UNMATCHED_SHARE * count),
        f"{count - unmatched} of {count} boxes match within {tolerance:g}; the median difference "
        f"is {np.median(differences):.1g}",
    )


def _best(found: Detections) -> Detections:
    return found.above(VIEW_FLOOR).take(slice(_BOXES_PER_PASS))


def _differences(found: Detections, others: Detections, long_side: int) -> Floats:
    """How far each box is from the nearest other of its class, in score or in image lengths."""
    corners = np.abs(found.boxes[:, None] - others.boxes).max(axis=2) / long_side
    apart = np.maximum(corners, np.abs(found.scores[:, None] - others.scores))
    nearest: Floats = apart.min(axis=1, initial=1, where=found.labels[:, None] == others.labels)
    return nearest
