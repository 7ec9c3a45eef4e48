"""Ultralytics' resize and grey padding, for whole images and for crops at the same scale."""

from dataclasses import dataclass

import cv2
import numpy as np

from detectors.detections import Detections
from detectors.protocol import Crop, Grid, Pixels

GREY = 114


@dataclass(frozen=True)
class Span:
    """Along one axis: where a crop lies in the network's input."""

    before: int
    length: int
    after: int
    origin: float  # the image coordinate of the input's first edge
    scale: float  # image pixels per input pixel


@dataclass(frozen=True)
class Axis:
    """Along one axis: where the whole image lies in the network's input."""

    original: int
    resized: int
    padding: int
    stride: int | None  # None where the input's size is fixed

    @property
    def before(self) -> int:
        return self.padding // 2

    def grid(self, stride: int) -> Grid:
        scale = self.original / self.resized
        return Grid(-self.before * scale, stride * scale)

    def span(self, start: int, length: int) -> Span:
        """Keep the crop where it lies in the whole input, and drop the empty cells around it."""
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
    x: Span
    y: Span

    def to_image(self, found: Detections) -> Detections:
        return found.moved(self.x.origin, self.y.origin, self.x.scale, self.y.scale)


@dataclass(frozen=True)
class Letterbox:
    width: int
    height: int
    stride: int | None  # None where the input's size is fixed

    def grid(self, width: int, height: int) -> tuple[Grid, Grid] | None:
        x, y = self._axes(width, height)
        return (x.grid(self.stride), y.grid(self.stride)) if self.stride else None

    def place(
        self, left: int, top: int, width: int, height: int, image_width: int, image_height: int
    ) -> Placement:
        x_axis, y_axis = self._axes(image_width, image_height)
        return Placement(x_axis.span(left, width), y_axis.span(top, height))

    def fit(self, crop: Crop) -> tuple[Pixels, Placement]:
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
        gain = min(self.width / width, self.height / height)
        return self._axis(width, self.width, gain), self._axis(height, self.height, gain)

    def _axis(self, original: int, target: int, gain: float) -> Axis:
        resized = max(round(original * gain), 1)
        padding = (target - resized) % self.stride if self.stride else target - resized
        return Axis(original, resized, padding, self.stride)
