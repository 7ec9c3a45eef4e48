"""The interface that white-box attacks use to get gradients from a detector."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import torch
from torch.nn.functional import pad

from detectors.detections import Detections
from detectors.protocol import Crop


@dataclass(frozen=True)
class TensorCrop:
    """A `Crop` as a (3, height, width) tensor with values from 0 to 255. It may need gradients."""

    planes: torch.Tensor
    left: int
    top: int
    image_width: int
    image_height: int

    @staticmethod
    def of(crop: Crop) -> "TensorCrop":
        """Copy a crop into a tensor."""
        planes = torch.from_numpy(crop.pixels.transpose(2, 0, 1).copy())
        return TensorCrop(planes, crop.left, crop.top, crop.image_width, crop.image_height)

    @property
    def width(self) -> int:
        """The width of the visible part, in pixels."""
        return self.planes.shape[2]

    @property
    def height(self) -> int:
        """The height of the visible part, in pixels."""
        return self.planes.shape[1]

    def on_black(self) -> "TensorCrop":
        """Return an image of the full size that is black outside this crop."""
        right, bottom = (
            self.image_width - self.left - self.width,
            self.image_height - self.top - self.height,
        )
        frame = pad(self.planes, (self.left, right, self.top, bottom))
        return TensorCrop(frame, 0, 0, self.image_width, self.image_height)


@runtime_checkable
class Differentiable(Protocol):
    """A detector whose scores can be differentiated with respect to the pixels."""

    def trace(self, crop: TensorCrop, floor: float) -> tuple[Detections, torch.Tensor]:
        """Return the candidate boxes above `floor`, and their scores as a tensor with gradients.

        Boxes are in the image's pixel coordinates. No weight or buffer is changed. The result may
        differ slightly from that of `detect`, so certificates never use it.
        """
