"""Listing image files, and the one decoder, which gives upright 8-bit RGB."""

import hashlib
import io
import math
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from PIL.ImageFile import ImageFile as PillowFile

from certify.errors import InputError
from certify.files import reading
from detectors.protocol import Pixels

MAX_PIXELS = 100_000_000
# The last three cannot be decoded. They are listed so that they stop a run and do not vanish.
IMAGE_SUFFIXES = (
    ".jpg", ".jpeg", ".jfif", ".mpo", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm",
    ".gif", ".avif", ".jp2", ".heic", ".heif", ".jxl",
)  # fmt: skip
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM", "GIF", "AVIF", "JPEG2000")
# Ultralytics replaces Pillow's `open` with one that installs a plugin when it meets a bad file.
_open = getattr(sys.modules.get("ultralytics.utils.patches"), "_image_open", Image.open)
# By a pattern at the start of a file that Pillow cannot open.
_UNDECODED = {
    rb"(?s)....ftyp(hei|hev|mif1|msf1)": "HEIC images cannot be read; convert them to JPEG",
    rb"(?s)\xff\x0a|....JXL ": "JPEG XL images cannot be read; convert them to PNG",
    rb"version https://git-lfs": "this is a Git LFS pointer and not an image; run `git lfs pull`",
}
_BRIGHTNESS_SAMPLE = 32
# After scaling to 8 bits, 14-bit and 12-bit data stay below these values.
_DARK, _ALMOST_BLACK = 64, 16


@dataclass(frozen=True)
class Header:
    """What is known about an image without decoding it.

    Attributes:
        width: The width of the upright image.
        height: The height of the upright image.
        orientation: The EXIF orientation, from 1 to 8. From 5 on, the stored sides are swapped.
        has_16_bits: Whether each channel is stored in 16 bits.
    """

    width: int
    height: int
    orientation: int
    has_16_bits: bool


def is_image(name: str) -> bool:
    """Return whether a file name is that of an image, and not hidden."""
    return not name.startswith(".") and name.lower().endswith(IMAGE_SUFFIXES)


def is_litter(name: str) -> bool:
    """Return whether a name is of the hidden kind that editors and archivers leave behind."""
    return name.startswith((".", "__MACOSX"))


def relative_files(
    folder: Path, wanted: Callable[[str], bool], skipped: Callable[[str], bool] = is_litter
) -> list[str]:
    """List the files at any depth below `folder`, by relative path and without hidden ones.

    Args:
        folder: The folder to search. Symbolic links are followed.
        wanted: Whether to list a file, given its name.
        skipped: Whether to leave out a subfolder, given its name.
    """
    found = []
    for parent, folders, names in os.walk(folder, onerror=_refuse, followlinks=True):
        real = Path(parent).resolve()
        folders[:] = sorted(
            name
            for name in folders
            if not (is_litter(name) or skipped(name))
            and not real.is_relative_to((real / name).resolve())  # a link back up
        )
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        found += [prefix + name for name in sorted(names) if name[0] != "." and wanted(name)]
    return found


def list_images(folder: Path) -> list[Path]:
    """List the images at any depth below `folder`."""
    return [folder / name for name in relative_files(folder, is_image)]


def read_header(path: Path | str) -> Header:
    """Read an image's header, and raise InputError if it is unreadable or too large."""
    with _opened(path, path) as image:
        # The base method is used, because PNG's own decodes the pixels to look for a late tag.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
        orientation = orientation if orientation in range(1, 9) else 1
        # Pillow swaps the sides of a TIFF by itself.
        turned = orientation >= 5 and image.format != "TIFF"
        width, height = image.size[::-1] if turned else image.size
        has_16_bits = image.mode.startswith("I") or (
            image.format in ("PNG", "TIFF") and any(";16" in str(t.args) for t in image.tile[:1])
        )
        return Header(width, height, orientation, has_16_bits)


def check_brightness(paths: Sequence[Path]) -> list[str]:
    """Check that a set of 16-bit images uses its range, by decoding a sample of them.

    A file does not say whether it holds 10, 12 or 14 bits. Guessing that from its pixels would let
    a patch change the brightness of the whole image, which no certificate allows for.

    Returns:
        A note if some decode dark, as 14-bit data does, and otherwise none.

    Raises:
        InputError: If all decode almost black, as data of 12 bits or fewer does.
    """
    sample = paths[:: math.ceil(len(paths) / _BRIGHTNESS_SAMPLE) or 1]
    peaks = {path: int(ImageFile.read(path).decode().max()) for path in sample}
    if not (dark := [path for path, peak in peaks.items() if peak < _DARK]):
        return []
    if max(peaks.values()) < _ALMOST_BLACK:
        raise InputError(
            f"{paths[0]}: the 16-bit images hold data of 12 bits or fewer, and would decode almost "
            "black. Convert them to 8 bits as your camera pipeline does, or scale them to the "
            "full 16-bit range (multiply 12-bit values by 16)"
        )
    return [
        f"Of {len(sample)} sampled 16-bit images, {len(dark)} decode dark, such as {dark[0].name}. "
        "If they hold 12-bit or 14-bit data, convert them to 8 bits as your camera pipeline does."
    ]


@dataclass(frozen=True)
class ImageFile:
    """The bytes of an image file. They are read once, so that what is hashed is what is decoded."""

    path: Path
    content: bytes

    @staticmethod
    def read(path: Path) -> "ImageFile":
        """Read a file, and raise InputError if that fails."""
        with reading(path):
            return ImageFile(path, path.read_bytes())

    @property
    def sha256(self) -> str:
        """The hash of the bytes, in hexadecimal."""
        return hashlib.sha256(self.content).hexdigest()

    def decode(self) -> Pixels:
        """Decode to upright 8-bit RGB, and raise InputError if the image is damaged."""
        with _opened(self.path, io.BytesIO(self.content)) as image:
            upright = ImageOps.exif_transpose(image)
            if upright.mode.startswith("I;16") or (upright.mode, image.format) == ("I", "PPM"):
                # Pillow's conversion would clip at 255.
                upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
            if upright.mode in ("I", "F"):
                raise ValueError("32-bit pixels have no fixed range; save it with 8 or 16 bits")
            return np.array(upright.convert("RGB"))


@contextmanager
def _opened(path: Path | str, source: Path | str | io.BytesIO) -> Iterator[PillowFile]:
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
            raise InputError(f"{path}: not a readable image{_format_hint(Path(path))}") from error


def _format_hint(path: Path) -> str:
    start = b""
    with suppress(OSError), path.open("rb") as file:
        start = file.read(64)
    causes = [cause for pattern, cause in _UNDECODED.items() if re.match(pattern, start)]
    return f": {causes[0]}" if causes else ""


def _refuse(error: OSError) -> None:
    raise InputError(f"{error.filename}: {error.strerror}") from error
