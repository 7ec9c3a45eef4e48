"""Images as classifiers take them: (3, side, side) uint8."""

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
    """Stretched, never cropped or padded: all of the image counts, and its shape does not."""
    resized = Image.fromarray(pixels).resize((side, side), Image.Resampling.BILINEAR)
    return torch.from_numpy(np.array(resized)).permute(2, 0, 1)


def reach_after_resize(pixels: int, length: int, side: int) -> int:
    """The most pixels in a row of `squared`'s result that so many of the original's can change."""
    if length == side:
        return min(pixels, side)
    # The kernel's radius is one pixel of the coarser image. Count the centres that come that near.
    return min(((pixels - 1) * side + 2 * max(length, side)) // length + 1, side)


def to_pixels(planes: Tensor) -> Pixels:
    return planes.detach().round().clamp(0, 255).byte().permute(1, 2, 0).contiguous().cpu().numpy()


def read_image(path: Path, side: int) -> Tensor:
    return squared(ImageFile.read(path).decode(), side)


def batch_size(side: int) -> int:
    return min(max(_PIXELS_AT_ONCE // side**2, 1), 512)


def read_batches(paths: Sequence[Path], side: int) -> Iterator[Tensor]:
    # Small files take less time to decode than to hand to a thread.
    with ThreadPoolExecutor(torch.get_num_threads() if side > 64 else 1) as pool:
        for start in range(0, len(paths), batch_size(side)):
            part = paths[start : start + batch_size(side)]
            yield torch.stack(list(pool.map(read_image, part, [side] * len(part))))


def read_images(paths: Sequence[Path], side: int, progress: Progress = unwatched) -> Tensor:
    images, done = torch.empty(len(paths), 3, side, side, dtype=torch.uint8), 0
    for batch in read_batches(paths, side):
        progress(done, len(paths))
        images[done : (done := done + len(batch))] = batch
    return images


def fingerprint(*tensors: Tensor) -> list[str]:
    return [hashlib.sha256(tensor.contiguous().numpy().data).hexdigest() for tensor in tensors]
