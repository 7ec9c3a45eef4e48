"""Drawing boxes on images, and saving the result."""

import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from certify.data.dataset import Dataset
from certify.data.images import ImageFile
from certify.files import write_whole
from certify.overwriting import STAMP, FileType, check_output, check_outside
from detectors.protocol import Pixels

BLUE, ORANGE, GREY, RED = "#56b4e9", "#ff9500", "#b0b0b0", "#ff4d40"


class Mark(NamedTuple):
    """A box to draw, as `(x1, y1, x2, y2)`, with its caption and its colour."""

    box: Sequence[float]
    caption: str
    colour: str


def draw(pixels: Pixels, marks: Iterable[Mark]) -> Pixels:
    """Return a copy of the image with the marks drawn on it."""
    image = Image.fromarray(pixels)
    pen = ImageDraw.Draw(image)
    unit = max(1, round(max(image.size) / 640))
    font = ImageFont.load_default(13 * unit)
    for (x1, y1, x2, y2), caption, colour in marks:
        pen.rectangle((x1, y1, x2, y2), outline=colour, width=2 * unit)
        if not (caption := " ".join(caption.split())[:60]):
            continue
        width, height = font.getlength(caption) + 4 * unit, 16 * unit
        x, y = max(0, min(x1, image.width - width)), max(0, y1 - height)
        pen.rectangle((x, y, x + width, y + height), fill=colour)
        pen.text((x + 2 * unit, y), caption, fill="black", font=font)
    return np.array(image)


def encode_image(pixels: Pixels, kind: str) -> bytes:
    """Encode an image as "PNG" or "JPEG", marked as patchcert's own output."""
    out, png_text = io.BytesIO(), PngImagePlugin.PngInfo()
    png_text.add_text("Comment", STAMP)
    Image.fromarray(pixels).save(out, kind, quality=92, comment=STAMP, pnginfo=png_text)
    return out.getvalue()


def save_image(pixels: Pixels, path: Path) -> None:
    """Save an image as PNG if the path ends in `.png`, and otherwise as JPEG."""
    write_whole(path, encode_image(pixels, "PNG" if path.suffix.lower() == ".png" else "JPEG"))


def image_path(folder: Path, name: str) -> Path:
    """Return the output path for an image's name, adding `.jpg` unless it is JPEG or PNG."""
    return folder / (name if name.lower().endswith((".jpg", ".jpeg", ".png")) else f"{name}.jpg")


def draw_labels(dataset: Dataset, folder: Path, count: int) -> None:
    """Draw the labels on `count` images, spread evenly over the dataset, and save them.

    Raises:
        InputError: If `folder` lies inside the dataset, or if a user's file would be replaced.
    """
    source = Path(dataset.source)
    homes = {source if source.is_dir() else None} | {
        Path(sample.path).parent for sample in dataset.samples
    }
    for home in filter(None, homes):
        check_outside(folder, home)
    labelled = [sample for sample in dataset.samples if sample.labels]
    chosen = {
        image_path(folder, sample.name.replace("/", "-")): sample
        for sample in labelled[:: max(1, len(labelled) // count)][:count]
    }
    for path in chosen:
        check_output(path, FileType.IMAGE)
    for path, sample in chosen.items():
        marks = [
            Mark(box, str(name), BLUE)
            if kind == "object"
            else Mark(box, f"ignored {name or ''}", GREY)
            for name, box, kind, *_ in sample.labels
        ]
        pixels = ImageFile.read(Path(sample.path)).decode()
        save_image(draw(pixels, marks), path)
