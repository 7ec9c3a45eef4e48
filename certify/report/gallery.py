"""Examples of certified and failing objects, with the patch positions that lack a witness."""

import io
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from PIL import Image

from certify.data.dataset import Dataset, Sample
from certify.errors import InputError
from certify.evaluation.model import Box, ImageResult, ObjectResult, Report
from certify.proof.certificate import unwitnessed_positions
from certify.runs.worker import load_pixels

CARDS_PER_GROUP = 6
_THUMBNAIL = (480, 480)


@dataclass(frozen=True)
class Card:
    """One example. `unsafe_centres` are the patch centres without a witness, if there are any."""

    item: ObjectResult
    image: ImageResult
    patch: tuple[int, int]
    unsafe_centres: Box | None
    jpeg: bytes | None


def choose_cards(report: Report, pictures: Dataset | None) -> dict[str, list[Card]]:
    """Choose a few examples for each heading. Without `pictures`, the cards have no images."""
    groups: dict[str, list[ObjectResult]] = {
        "Certified anywhere": [],
        "Certified for some locations": [],
        "Not certified": [],
    }
    anywhere, partly, failing = groups.values()
    for item in report.objects:
        (
            anywhere
            if item.anywhere
            else partly
            if item.far or item.close or item.over
            else failing
        ).append(item)
    images = {image.name: image for image in report.images}
    samples = {sample.name: sample for sample in pictures.samples} if pictures else {}
    return {
        title: [
            make_card(item, images[item.image], samples.get(item.image), report)
            for item in _varied(items)
        ]
        for title, items in groups.items()
        if items
    }


def _varied(items: list[ObjectResult]) -> list[ObjectResult]:
    """Choose objects from all parts of the data, and with as many kinds of result as possible."""
    kinds: dict[object, list[ObjectResult]] = {}
    for item in items:
        kinds.setdefault((item.close, item.found_clean, bool(item.witnesses)), []).append(item)
    spaced = [kind[:: max(1, len(kind) // (2 * CARDS_PER_GROUP))] for kind in kinds.values()]
    turns = [item for turn in zip_longest(*spaced) for item in turn if item]
    one_per_image = list({item.image: item for item in turns}.values())
    return (one_per_image if len(one_per_image) >= CARDS_PER_GROUP else turns)[:CARDS_PER_GROUP]


def make_card(
    item: ObjectResult, image: ImageResult, sample: Sample | None, report: Report
) -> Card:
    """Make the card of one object. Without `sample`, or if its file has changed, it is blank."""
    width, height = patch = report.config.threat.shape.size((image.width, image.height), item.box)
    cuts = np.array([item.cuts(image.width, image.height)])
    x1, y1, x2, y2 = unwitnessed_positions(cuts, np.array([patch]))[0].tolist()
    centres = (x1 + width / 2, y1 + height / 2, x2 + 1 + width / 2, y2 + 1 + height / 2)
    unsafe = centres if x1 <= x2 and y1 <= y2 else None
    return Card(item, image, patch, unsafe, _thumbnail(sample, image.sha256) if sample else None)


def _thumbnail(sample: Sample, sha256: str) -> bytes | None:
    try:
        return as_jpeg(Image.fromarray(load_pixels(sample, sha256)))
    except InputError:
        return None  # a reviewer's machine need not have the data


def as_jpeg(picture: Image.Image) -> bytes:
    """Return a thumbnail of the image."""
    small, out = picture.copy(), io.BytesIO()
    small.thumbnail(_THUMBNAIL)
    small.save(out, "JPEG", quality=75)
    return out.getvalue()
