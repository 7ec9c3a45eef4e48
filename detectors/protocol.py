"""What the defence needs of a detector."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from detectors.boxes import Boxes, Floats, Ints
from detectors.detections import Detections

Pixels = NDArray[np.uint8]  # (height, width, 3), RGB
Precision = Literal["fp32", "bf16", "fp16"]


@dataclass(frozen=True)
class Crop:
    """The visible pixels of an image, and where they lie in it. It holds no hidden pixel."""

    pixels: Pixels
    left: int
    top: int
    image_width: int
    image_height: int

    @staticmethod
    def whole(image: Pixels) -> "Crop":
        return Crop(image, 0, 0, image.shape[1], image.shape[0])

    @property
    def width(self) -> int:
        return int(self.pixels.shape[1])

    @property
    def height(self) -> int:
        return int(self.pixels.shape[0])

    def on_black(self) -> "Crop":
        """The whole frame, black wherever this crop is not."""
        if (self.width, self.height) == (self.image_width, self.image_height):
            return self
        frame = np.zeros((self.image_height, self.image_width, 3), np.uint8)
        frame[self.top : self.top + self.height, self.left : self.left + self.width] = self.pixels
        return Crop.whole(frame)


class Grid(NamedTuple):
    """Along one axis, cuts at `origin + k * step` image pixels need no padding."""

    origin: float
    step: float


@dataclass(frozen=True)
class Identity:
    """Everything besides the pixels that decides a detector's boxes."""

    weights: str  # SHA-256
    preprocessing: str
    runtime: str
    device: str
    precision: str
    libraries: dict[str, str] = field(default_factory=dict)
    # False where the detector may read weights that the hash above does not cover.
    complete: bool = True


@runtime_checkable
class Detector(Protocol):
    names: list[str]
    identity: Identity
    source: str  # what `load` was given
    view_depth: float = 1  # the default for a defence's `depth`
    uses_a_core_a_crop: bool = False  # so calls from two threads run side by side

    def grid(self, width: int, height: int) -> tuple[Grid, Grid] | None:
        """The x and y grids for an image of this size, or None if all cuts cost the same."""
        return None

    def detect(self, crops: Iterable[Crop], floor: float) -> list[Detections]:
        """Each crop's boxes, in image pixels. Those that score `floor` or less may be left out.

        A crop runs at its whole image's scale, and its boxes depend on no other crop's pixels.
        A lower floor changes none of the boxes above a higher one.
        """

    def __call__(
        self, images: list[Pixels], threshold: float = 0.001
    ) -> list[tuple[Boxes, Floats, Ints]]:
        """The undefended detector on whole images, in the form that a factory's detector has."""
        crops = [Crop.whole(np.ascontiguousarray(image)) for image in images]
        results = zip(crops, self.detect(crops, threshold), strict=True)
        proper = (found.within(crop.width, crop.height).above(threshold) for crop, found in results)
        return [(found.boxes, found.scores, found.labels) for found in proper]


class PlainDetector(Protocol):
    """What a user's factory returns."""

    names: list[str]

    def __call__(self, images: list[Pixels], /) -> Sequence[tuple[Any, Any, Any]]:
        """For each image, `(boxes_xyxy, scores, labels)` in that image's pixels."""


def versions(*distributions: str) -> dict[str, str]:
    return {name: version(name) for name in distributions}
