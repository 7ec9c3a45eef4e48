"""Training images on disk, so that memory does not grow with their number."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import torch
from torch import Tensor

from certify.art.pixels import Framing
from certify.art.sample import Sample
from certify.files import reading
from certify.progress import Progress


@dataclass(frozen=True)
class ImageStore:
    """Decoded and resized images, one after the other in a file.

    Attributes:
        file: The open file.
        side: The images' size in pixels.
        sha256: The hash of all their pixels.
    """

    file: IO[bytes]
    side: int
    sha256: str

    def read(self, rows: Sequence[int]) -> Tensor:
        """Return the images with these numbers, as uint8 of shape (n, 3, side, side)."""
        images = np.empty((len(rows), 3, self.side, self.side), np.uint8)
        # The file is not mapped to memory, since its pages would then count towards the process.
        for image, row in zip(images, rows, strict=True):
            self.file.seek(row * image.size)
            image[:] = np.frombuffer(self.file.read(image.size), np.uint8).reshape(image.shape)
        return torch.from_numpy(images)


@contextmanager
def stored_images(
    sample: Sample, framing: Framing, folder: Path, progress: Progress
) -> Iterator[ImageStore]:
    """Decode every image once, into a temporary file that disappears when the process ends.

    Args:
        sample: The images.
        framing: How each becomes the model's input.
        folder: Where to keep the file. The system's temporary folder is often in memory.
        progress: Called with the number of images read, and the total.

    Yields:
        The images, numbered as in `sample`.

    Raises:
        InputError: If an image cannot be read, or the disk is full.
    """
    with reading(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with TemporaryFile(dir=folder) as file:
        pixels_hash = hashlib.sha256()
        for _, images in sample.batches(framing, progress):
            content = images.contiguous().numpy().data
            pixels_hash.update(content)
            with reading(folder):
                file.write(content)
                file.flush()
        yield ImageStore(file, framing.side, pixels_hash.hexdigest())
