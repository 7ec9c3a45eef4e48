"""The one image decoder: 8-bit RGB, upright."""

import hashlib
import io
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from certify.errors import InputError
from certify.files import reading
from detectors.protocol import Pixels

MAX_PIXELS = 100_000_000
# The last few cannot be decoded. They are listed so as to stop a run, and not vanish from it.
IMAGE_SUFFIXES = (
    ".jpg", ".jpeg", ".jfif", ".mpo", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm",
    ".gif", ".avif", ".jp2", ".heic", ".heif", ".jxl",
)  # fmt: skip
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM", "GIF", "AVIF", "JPEG2000")
# Ultralytics replaces Pillow's `open` with one that installs a plugin on meeting a bad file.
_open = getattr(sys.modules.get("ultralytics.utils.patches"), "_image_open", Image.open)


@dataclass(frozen=True)
class Header:
    width: int  # upright
    height: int
    orientation: int  # EXIF's; 5 to 8 swap the sides


def is_image(name: str) -> bool:
    return not name.startswith(".") and os.path.splitext(name)[1].lower() in IMAGE_SUFFIXES


def is_litter(name: str) -> bool:
    return name.startswith((".", "__MACOSX"))


def list_files(folder: Path) -> list[Path]:
    """Every file below `folder`, but for the hidden ones that editors and archivers leave."""
    found = []
    for parent, folders, names in os.walk(folder, onerror=_refuse, followlinks=True):
        real = Path(parent).resolve()
        folders[:] = sorted(
            name
            for name in folders
            if not is_litter(name)
            and not real.is_relative_to((real / name).resolve())  # a link back up
        )
        base = Path(parent)
        found += [base / name for name in sorted(names) if not name.startswith(".")]
    return found


def list_images(folder: Path) -> list[Path]:
    return [path for path in list_files(folder) if is_image(path.name)]


def read_header(path: Path) -> Header:
    with _opened(path, path) as image:
        # The base method, because PNG's own decodes the pixels to look for a late tag.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
        orientation = orientation if orientation in range(1, 9) else 1
        # Pillow turns a TIFF's size by itself.
        turned = orientation >= 5 and image.format != "TIFF"
        width, height = image.size[::-1] if turned else image.size
        return Header(width, height, orientation)


@dataclass(frozen=True)
class ImageFile:
    """A file's bytes, read once, so that what is hashed is what is decoded."""

    path: Path
    content: bytes

    @staticmethod
    def read(path: Path) -> "ImageFile":
        with reading(path):
            return ImageFile(path, path.read_bytes())

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    def decode(self) -> Pixels:
        with _opened(self.path, io.BytesIO(self.content)) as image:
            upright = ImageOps.exif_transpose(image)
            if upright.mode.startswith("I;16") or (upright.mode, image.format) == ("I", "PPM"):
                # Pillow's conversion would clip at 255.
                upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
            if upright.mode in ("I", "F"):
                raise ValueError("32-bit pixels have no fixed range; save it with 8 or 16 bits")
            return np.array(upright.convert("RGB"))


@contextmanager
def _opened(path: Path, source: Path | io.BytesIO) -> Iterator[Image.Image]:
    too_large = f"{path}: larger than the limit of {MAX_PIXELS // 10**6} megapixels"
    with reading(path), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            with _open(source, formats=_FORMATS) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise InputError(too_large)
                yield image
        except Image.DecompressionBombError as error:
            raise InputError(too_large) from error
        except UnidentifiedImageError as error:
            raise InputError(f"{path}: not a readable image") from error


def _refuse(error: OSError) -> None:
    raise InputError(f"{error.filename}: {error.strerror}") from error
