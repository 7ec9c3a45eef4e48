"""Converting images to the input of a classifier: uint8 tensors of shape (3, side, side)."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from certify.data.images import ImageFile
from certify.progress import Progress, unwatched
from detectors.protocol import Pixels

_PIXELS_AT_ONCE = 64 * 224 * 224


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


def read_image(path: Path, side: int) -> Tensor:
    """Read an image file and stretch it to a square."""
    return squared(ImageFile.read(path).decode(), side)


def batch_size(side: int) -> int:
    """Return how many images of this size to hold at once."""
    return min(max(_PIXELS_AT_ONCE // side**2, 1), 512)


def read_batches(paths: Sequence[Path], side: int) -> Iterator[Tensor]:
    """Yield the images in batches, in order."""
    # Small files take less time to decode than to hand to a thread.
    with ThreadPoolExecutor(torch.get_num_threads() if side > 64 else 1) as pool:
        for start in range(0, len(paths), batch_size(side)):
            part = paths[start : start + batch_size(side)]
            yield torch.stack(list(pool.map(read_image, part, [side] * len(part))))


def read_images(paths: Sequence[Path], side: int, progress: Progress = unwatched) -> Tensor:
    """Read all the images into one tensor."""
    images, done = torch.empty(len(paths), 3, side, side, dtype=torch.uint8), 0
    for batch in read_batches(paths, side):
        progress(done, len(paths))
        images[done : (done := done + len(batch))] = batch
    return images


def fingerprint(*tensors: Tensor) -> list[str]:
    """Return the SHA-256 of each tensor's content."""
    return [hashlib.sha256(tensor.contiguous().numpy().data).hexdigest() for tensor in tensors]
