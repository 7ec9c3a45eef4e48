"""Detectors as a white-box attacker sees them."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import torch
from torch.nn.functional import pad

from detectors.detections import Detections
from detectors.protocol import Crop


@dataclass(frozen=True)
class TensorCrop:
    """A `Crop` as (3, height, width) planes from 0 to 255, which may carry gradients."""

    planes: torch.Tensor
    left: int
    top: int
    image_width: int
    image_height: int

    @staticmethod
    def of(crop: Crop) -> "TensorCrop":
        planes = torch.from_numpy(crop.pixels.transpose(2, 0, 1).copy())
        return TensorCrop(planes, crop.left, crop.top, crop.image_width, crop.image_height)

    @property
    def width(self) -> int:
        return self.planes.shape[2]

    @property
    def height(self) -> int:
        return self.planes.shape[1]

    def on_black(self) -> "TensorCrop":
        right, bottom = (
            self.image_width - self.left - self.width,
            self.image_height - self.top - self.height,
        )
        frame = pad(self.planes, (self.left, right, self.top, bottom))
        return TensorCrop(frame, 0, 0, self.image_width, self.image_height)


@runtime_checkable
class Differentiable(Protocol):
    def trace(self, crop: TensorCrop, floor: float) -> tuple[Detections, torch.Tensor]:
        """Candidate boxes above `floor`, in image pixels, and their scores with gradients.

        It changes no weight or buffer. It may differ a little from `detect`, so it proves nothing.
        """
