"""`certify doctor` as a Python function."""

from dataclasses import dataclass
from pathlib import Path

from certify.config import ConfigSource, load_config
from certify.data.formats import AnyPath
from certify.data.images import ImageFile
from certify.errors import InputError
from certify.runs.checked_detector import CheckedDetector
from certify.runs.demo import sample_image
from certify.runs.device_checks import DeviceCheck, check_device, cpu_reference, on_accelerator
from certify.runs.frame_time import FrameTime, time_frame
from detectors.errors import blaming
from detectors.loading import Model, as_detector
from detectors.protocol import Identity, Precision


@dataclass(frozen=True)
class DoctorResult:
    """What `doctor` found. It is false in an `if` or `assert` if a check failed.

    Attributes:
        model: The model that was checked.
        identity: Its runtime, device, precision and library versions.
        checks: The result of each check.
        frame: The time of a defended frame. None without a model, or if a check failed.
    """

    model: str
    identity: Identity
    checks: list[DeviceCheck]
    frame: FrameTime | None

    @property
    def passed(self) -> bool:
        """Whether no check failed."""
        return all(check.passed is not False for check in self.checks)

    def __bool__(self) -> bool:
        return self.passed


def doctor(
    model: Model | None = None,
    *,
    image: AnyPath | None = None,
    config: ConfigSource = None,
    precision: Precision = "fp32",
    device: str | None = None,
) -> DoctorResult:
    """Check that this machine runs a model as certificates assume, and time a defended frame.

    Args:
        model: The model, as for `certify.run`. Default: a small built-in test network.
        image: An image with objects that the model finds. Default: a photo of a bus and people.
        config: A YAML file, the name of a built-in config, or a mapping with the same keys.
        precision: The floating-point format of the network.
        device: "cpu", "cuda" or "cuda:N". Default: CUDA if it is available.

    Returns:
        The result of each check, and the time of a frame.

    Raises:
        InputError: The image or the config cannot be used, or the model finds too little in the
            image.
        ModelError: The model cannot be loaded or run, or the device cannot be used.
    """
    settings = load_config(config)
    path = sample_image("bus.jpg") if image is None else Path(image).expanduser()
    pixels = ImageFile.read(path).decode()
    if model is None:
        from detectors.probe import load_probe

        detector = load_probe(precision, device)
    else:
        detector = as_detector(model, precision, device, settings.detector)
    reference = None
    if on_accelerator(detector) or detector.identity.precision in ("bf16", "fp16"):
        reference = load_probe("fp32", "cpu") if model is None else cpu_reference(model, detector)
    defense, frame = settings.settled(detector).defense, None
    with blaming(f"{detector.source} on {path.name}"):
        found = check_device(detector, reference, pixels, defense)
        if model is not None and found.enough_boxes and not found.failed:
            frame = time_frame(CheckedDetector(detector), pixels, defense, found.seconds_per_pass)
    if not found.enough_boxes and not found.failed:
        raise InputError(
            f"{path.name}: {detector.source} finds too little in this image for the checks. "
            "Give --image, an image with several objects that it detects"
        )
    return DoctorResult(detector.source, detector.identity, found.checks, frame)
