"""Converting images to the input of a classifier: uint8 tensors of shape (3, side, side)."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from certify.art.margins import without_margins
from certify.data.images import ImageFile
from detectors.protocol import Pixels

_PIXELS_AT_ONCE = 64 * 224 * 224


@dataclass(frozen=True)
class Framing:
    """How an image becomes a model's input.

    Attributes:
        side: The image is stretched to a square of this size.
        trim_margins: Whether white margins are removed first.
    """

    side: int
    trim_margins: bool

    def __call__(self, pixels: Pixels) -> Tensor:
        """Return the model's input for a decoded image."""
        return squared(without_margins(pixels) if self.trim_margins else pixels, self.side)

    def read(self, path: Path) -> Tensor:
        """Return the model's input for an image file. Raises InputError if it is unreadable."""
        return self(ImageFile.read(path).decode())


def squared(pixels: Pixels, side: int) -> Tensor:
    """Stretch an image to a square. Cropping would lose content, and padding would reveal shape."""
    resized = Image.fromarray(pixels).resize((side, side), Image.Resampling.BILINEAR)
    return torch.from_numpy(np.array(resized)).permute(2, 0, 1)


def reach_after_resize(pixels: int, length: int, side: int) -> int:
    """Return how many pixels in a row `pixels` adjacent pixels can affect after resizing."""
    if length == side:
        return min(pixels, side)
    # The kernel's radius is one pixel of the coarser image. Count the pixel centres within it.
    return min(((pixels - 1) * side + 2 * max(length, side)) // length + 1, side)


def to_pixels(planes: Tensor) -> Pixels:
    """Convert a tensor of shape (3, height, width) to an 8-bit RGB array."""
    return planes.detach().round().clamp(0, 255).byte().permute(1, 2, 0).contiguous().cpu().numpy()


def batch_size(side: int) -> int:
    """Return how many images of this size to hold at once."""
    return min(max(_PIXELS_AT_ONCE // side**2, 1), 512)


def read_batches(paths: Sequence[Path], framing: Framing) -> Iterator[Tensor]:
    """Yield the images in batches, in order."""
    side = framing.side
    # Small files take less time to decode than to hand to a thread.
    with ThreadPoolExecutor(torch.get_num_threads() if side > 64 else 1) as pool:
        for start in range(0, len(paths), batch_size(side)):
            part = paths[start : start + batch_size(side)]
            yield torch.stack(list(pool.map(framing.read, part)))


def read_images(paths: Sequence[Path], framing: Framing) -> Tensor:
    """Read a few images into one tensor."""
    return torch.cat(list(read_batches(paths, framing)))
