"""Ultralytics' resizing and grey padding, for whole images and for crops at the same scale."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from detectors.detections import Detections
from detectors.protocol import Crop, Grid, Pixels

GREY = 114


@dataclass(frozen=True)
class Span:
    """The position of a crop in the network's input, along one axis."""

    before: int
    length: int
    after: int
    origin: float  # the image coordinate of the input's first edge
    scale: float  # image pixels per input pixel

    @property
    def total(self) -> int:
        """The length of the input, including the padding."""
        return self.before + self.length + self.after


@dataclass(frozen=True)
class Axis:
    """The position of the whole image in the network's input, along one axis."""

    original: int
    resized: int
    padding: int
    stride: int | None  # None where the input's size is fixed

    @property
    def before(self) -> int:
        """The padding in front of the image."""
        return self.padding // 2

    def grid(self, stride: int) -> Grid:
        """Return the image positions that fall on the borders of the network's cells."""
        scale = self.original / self.resized
        return Grid(-self.before * scale, stride * scale)

    def span(self, start: int, length: int) -> Span:
        """Place a crop where it lies in the whole image's input, without the empty cells."""
        first = min(self._place(start), self.before + self.resized - 1)
        last = max(self._place(start + length), first + 1)
        if self.stride:
            before, after = first % self.stride, -last % self.stride
        else:
            before, after = first, self.resized + self.padding - last
        scale = length / (last - first)
        return Span(before, last - first, after, start - before * scale, scale)

    def _place(self, edge: int) -> int:
        gain = self.resized / self.original
        exact = self.before + edge * gain
        if self.stride and 0 < edge < self.original:
            # A cut is a whole image pixel, so it can miss its grid line by half of one.
            on_grid = round(exact / self.stride) * self.stride
            if abs(on_grid - exact) <= gain / 2 + 1e-6:
                return on_grid
        return round(exact)


@dataclass(frozen=True)
class Placement:
    """The position of a crop in the network's input."""

    x: Span
    y: Span

    def to_image(self, found: Detections) -> Detections:
        """Convert boxes from the input's coordinates to the image's."""
        return found.moved(self.x.origin, self.y.origin, self.x.scale, self.y.scale)


@dataclass(frozen=True)
class Letterbox:
    """Turns crops into network inputs.

    Attributes:
        width: The width that a whole image is resized to fit.
        height: The height that a whole image is resized to fit.
        stride: The input's sides are multiples of this. None if the input size is fixed.
        stretch: Whether a whole image fills the input, without keeping its aspect ratio.
        least_cells: Smaller inputs are padded to this many cells of `stride` x `stride` pixels.
    """

    width: int
    height: int
    stride: int | None
    stretch: bool = False
    least_cells: int = 1

    def __str__(self) -> str:
        return f"{'stretch' if self.stretch else 'letterbox'} to {self.width}x{self.height}, " + (
            f"stride {self.stride}" if self.stride else "fixed"
        )

    def grid(self, width: int, height: int) -> tuple[Grid, Grid] | None:
        """See `Detector.grid`."""
        x, y = self._axes(width, height)
        return (x.grid(self.stride), y.grid(self.stride)) if self.stride else None

    def place(
        self, left: int, top: int, width: int, height: int, image_width: int, image_height: int
    ) -> Placement:
        """Return the position in the input of a crop with this position and size in its image."""
        x_axis, y_axis = self._axes(image_width, image_height)
        x, y = x_axis.span(left, width), y_axis.span(top, height)
        if self.stride:
            rows = math.ceil(self.least_cells / (x.total // self.stride))
            y = replace(y, after=y.after + max(rows * self.stride - y.total, 0))
        return Placement(x, y)

    def fit(self, crop: Crop) -> tuple[Pixels, Placement]:
        """Resize and pad a crop. Only the crop's own pixels are read."""
        place = self.place(
            crop.left, crop.top, crop.width, crop.height, crop.image_width, crop.image_height
        )
        x, y = place.x, place.y
        resized = cv2.resize(crop.pixels, (x.length, y.length), interpolation=cv2.INTER_LINEAR)
        padded = cv2.copyMakeBorder(
            resized, y.before, y.after, x.before, x.after, cv2.BORDER_CONSTANT, value=(GREY,) * 3
        )
        return np.asarray(padded, np.uint8), place

    def _axes(self, width: int, height: int) -> tuple[Axis, Axis]:
        x_gain, y_gain = self.width / width, self.height / height
        if not self.stretch:
            x_gain = y_gain = min(x_gain, y_gain)
        return self._axis(width, self.width, x_gain), self._axis(height, self.height, y_gain)

    def _axis(self, original: int, target: int, gain: float) -> Axis:
        resized = max(round(original * gain), 1)
        padding = (target - resized) % self.stride if self.stride else target - resized
        return Axis(original, resized, padding, self.stride)
