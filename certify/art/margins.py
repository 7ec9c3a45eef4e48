"""White margins around a picture, as museums and web shops add them."""

import numpy as np
from torch import Tensor

from detectors.protocol import Pixels

# A pixel is white if no channel is below this. It is not 255, because JPEG darkens the margin next
# to the picture.
WHITE = 230


def without_margins(pixels: Pixels) -> Pixels:
    """Crop an image to the smallest rectangle that holds every pixel that is not white.

    Each pixel is judged alone, so adding pure white margins never changes the result. One pixel can
    move the whole crop, so nothing that is certified against a patch may call this.

    Args:
        pixels: An RGB image of shape (height, width, 3).

    Returns:
        A view of the image. A very pale image loses only its pure white margins, and a pure white
        image is returned whole.
    """
    # One axis at a time, which is much faster than the minimum over each pixel's three channels.
    darkest_by_row, darkest_by_column = pixels.min(axis=(1, 2)), pixels.min(axis=0).min(axis=1)
    for white in (WHITE, 255):
        rows, columns = (np.flatnonzero(d < white) for d in (darkest_by_row, darkest_by_column))
        if len(rows):
            return pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return pixels


def safe_from_trimming(image: Tensor) -> Tensor:
    """Darken two opposite corner pixels just enough that the image has no margins.

    Args:
        image: A tensor of shape (3, height, width), from 0 to 255, that an attack will save.

    Returns:
        A copy that a model reads back whole, even if it trims margins.
    """
    image = image.clone()
    for corner in (0, -1):
        image[:, corner, corner].clamp_(max=WHITE - 1)
    return image
