"""The interface between the defence and a detector."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from detectors.boxes import Boxes, Floats, Ints
from detectors.detections import Detections
from detectors.settings import NO_SETTINGS, DetectorSettings

Pixels = NDArray[np.uint8]  # (height, width, 3), RGB
Precision = Literal["fp32", "bf16", "fp16"]
Family = Literal["r-cnn", "detr"]
# The entry of `Identity.libraries` that states how many CPU threads PyTorch computes with.
THREADS_KEY = "torch threads"


@dataclass(frozen=True)
class Crop:
    """The visible pixels of an image and their position in it. It contains no hidden pixel."""

    pixels: Pixels
    left: int
    top: int
    image_width: int
    image_height: int

    @staticmethod
    def whole(image: Pixels) -> "Crop":
        """Return the crop that shows the whole image."""
        return Crop(image, 0, 0, image.shape[1], image.shape[0])

    @property
    def width(self) -> int:
        """The width of the visible part, in pixels."""
        return int(self.pixels.shape[1])

    @property
    def height(self) -> int:
        """The height of the visible part, in pixels."""
        return int(self.pixels.shape[0])

    def on_black(self) -> "Crop":
        """Return an image of the full size that is black outside this crop."""
        if (self.width, self.height) == (self.image_width, self.image_height):
            return self
        frame = np.zeros((self.image_height, self.image_width, 3), np.uint8)
        frame[self.top : self.top + self.height, self.left : self.left + self.width] = self.pixels
        return Crop.whole(frame)


class Grid(NamedTuple):
    """The cut positions along one axis that need no padding: `origin + k * step` image pixels."""

    origin: float
    step: float


@dataclass(frozen=True)
class Identity:
    """Everything, other than the pixels, that determines a detector's boxes.

    Attributes:
        weights: The SHA-256 hash of the weights.
        preprocessing: The input size and the other inference settings, as text.
        runtime: What runs the network, such as `openvino` or `torch`.
        device: The name of the CPU or GPU.
        precision: The number format in which the network computes.
        libraries: Library versions, the adapter's revision and PyTorch's thread count.
        complete: False if the detector may depend on code or weights that are not hashed.
    """

    weights: str
    preprocessing: str
    runtime: str
    device: str
    precision: str
    libraries: dict[str, str] = field(default_factory=dict)
    complete: bool = True


@dataclass(frozen=True)
class LoadOptions:
    """How a model is to run.

    Attributes:
        precision: The number format in which the network computes.
        device: None means CUDA if it is available.
        settings: The user's detector settings.
        keep_pytorch: Keep a torchvision model or DETR off OpenVINO, as it was when certified.
    """

    precision: Precision = "fp32"
    device: str | None = None
    settings: DetectorSettings = NO_SETTINGS
    keep_pytorch: bool = False


@runtime_checkable
class Detector(Protocol):
    """A loaded object detector, as `load` returns it.

    Attributes:
        names: The class name of each label.
        identity: What determines the boxes. Evidence is reused only for an equal identity.
        source: The MODEL argument, or a description of the object that was loaded.
        settings: The settings that the user gave.
        settings_in_use: Those settings, together with the model's own values for the others.
        view_depth: What the defence's `depth: null` stands for.
        family: `r-cnn` or `detr`, which have their own defaults for the defence, or else None.
        uses_a_core_a_crop: Whether each crop runs on one core, so that calls from two threads
            run in parallel.
        recheck_every_view: Whether stored evidence is kept only if all its views give the same
            boxes again. Otherwise two views per image are checked, if the identity is incomplete.
    """

    names: list[str]
    identity: Identity
    source: str
    settings: DetectorSettings = NO_SETTINGS
    settings_in_use: DetectorSettings = NO_SETTINGS
    view_depth: float = 1
    family: Family | None = None
    uses_a_core_a_crop: bool = False
    recheck_every_view: bool = False

    def grid(self, width: int, height: int) -> tuple[Grid, Grid] | None:
        """Return the x and y grids for this image size, or None if all cuts cost the same."""
        return None

    def detect(self, crops: Iterable[Crop], floor: float) -> list[Detections]:
        """Detect objects in each crop.

        A crop is resized by the same factor as its whole image. Its boxes never depend on the
        pixels of another crop.

        Args:
            crops: Whole images or views.
            floor: Boxes with this score or less may be left out. Lowering the floor does not
                change the boxes above the old floor.

        Returns:
            The boxes of each crop, in the pixel coordinates of its image.
        """

    def __call__(
        self, images: list[Pixels], threshold: float = 0.001
    ) -> list[tuple[Boxes, Floats, Ints]]:
        """Run the undefended detector on whole images.

        Args:
            images: `H x W x 3` uint8 RGB arrays.
            threshold: Only boxes with a higher score are returned.

        Returns:
            `(boxes_xyxy, scores, labels)` for each image. Boxes are clipped to the image.
        """
        crops = [Crop.whole(np.ascontiguousarray(image)) for image in images]
        results = zip(crops, self.detect(crops, threshold), strict=True)
        proper = (found.within(crop.width, crop.height).above(threshold) for crop, found in results)
        return [(found.boxes, found.scores, found.labels) for found in proper]


class PlainDetector(Protocol):
    """The object that a user's factory returns."""

    names: list[str]

    def __call__(self, images: list[Pixels], /) -> Sequence[tuple[Any, Any, Any]]:
        """Return `(boxes_xyxy, scores, labels)` for each image, in its own pixel coordinates."""


def is_cpu(runtime: str, device: str) -> bool:
    """Whether the `runtime` and the `device` of an identity are known to mean a CPU."""
    return runtime == "openvino" or device.startswith("CPU (")


def is_pytorch_on_cpu(runtime: str, device: str) -> bool:
    """Whether the `runtime` and the `device` of an identity mean PyTorch on a CPU."""
    return runtime == "torch" and is_cpu(runtime, device)


def versions(*distributions: str) -> dict[str, str]:
    """Return the installed version of each named distribution."""
    return {name: version(name) for name in distributions}
