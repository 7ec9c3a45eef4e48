"""Converting between MAITE's `C x H x W` images and patchcert's `H x W x 3` uint8 arrays.

MAITE fixes neither the number type nor the range of the pixels. The range is never read from the
image at hand, because a patch could then change the brightness of every view.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from detectors.protocol import Pixels
from detectors.settings import PixelFormat

# Noise and resampling overshoot the range a little. Values further outside mean another scale.
_OVERSHOOT = 0.5


def as_array(values: Any) -> NDArray[Any]:
    """Convert a list, an array or a PyTorch tensor on any device to a NumPy array."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values  # NumPy has no bf16
    return np.asarray(values)


def to_maite(pixels: Pixels, pixel_format: PixelFormat) -> NDArray[Any]:
    """Return a `3 x H x W` copy of an image, in the given format."""
    planes = pixels.transpose(2, 0, 1).copy()
    if pixel_format == "uint8":
        return planes
    return planes.astype(np.float32) / np.float32(255 if pixel_format == "float_0_1" else 1)


def from_maite(image: Any, float_white: float) -> Pixels:
    """Convert an RGB or grey image to 8 bits. Each result depends only on its own pixel.

    Args:
        image: A `3 x H x W` or `1 x H x W` array or tensor.
        float_white: The value of white if the image holds floats. For integers it is 255.

    Raises:
        ValueError: If the image has another shape, or values far outside its range.
    """
    array = as_array(image)
    if array.ndim != 3 or len(array) not in (1, 3) or not array.size:
        raise ValueError(f"expected a 3 x H x W or 1 x H x W image, got the shape {array.shape}")
    if array.dtype.kind not in "uif":
        raise ValueError(f"expected an image of numbers, got {array.dtype}")
    if array.dtype != np.uint8:
        white = float_white if array.dtype.kind == "f" else 255
        least, most = float(array.min()), float(array.max())
        if not (-_OVERSHOOT * white <= least and most <= (1 + _OVERSHOOT) * white):
            raise ValueError(
                f"expected pixels from 0 to {white:g}, got {least:g} to {most:g}. Use one range "
                "for all images, and leave any normalisation to the model"
            )
        array = np.rint(array.astype(np.float64) * (255 / white)).clip(0, 255)
    rgb = np.broadcast_to(array, (3, *array.shape[1:])).transpose(1, 2, 0)
    return np.array(rgb, np.uint8, order="C")
