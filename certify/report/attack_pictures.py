"""Examples of an attack: the clean image, and the patched one with and without the defence."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from certify.data.dataset import Dataset
from certify.data.images import ImageFile
from certify.errors import InputError
from certify.evaluation.attack_model import Attack, Scene, Trial
from certify.evaluation.model import ImageResult, ObjectResult, Report
from certify.report.gallery import as_jpeg
from certify.runs.worker import load_pixels

STRIPS = 4


@dataclass(frozen=True)
class Strip:
    """One attacked object, with JPEG thumbnails of its clean and its patched image."""

    item: ObjectResult
    image: ImageResult
    trial: Trial
    clean: bytes
    patched: bytes


def choose_strips(folder: Path, report: Report, attack: Attack, pictures: Dataset) -> list[Strip]:
    """Choose the largest objects that were hidden, starting with those that were recovered."""

    def telling(trial: Trial) -> tuple[bool, float]:
        x1, y1, x2, y2 = report.objects[trial.object].box
        return bool(trial.against_plain.recovered_boxes), (x2 - x1) * (y2 - y1)

    trials = {
        t.object: t  # the most telling trial of each object comes last
        for t in sorted((t for c in attack.by_location.values() for t in c.trials), key=telling)
        if t.clean_boxes and not t.against_plain.base_boxes
    }.values()
    samples, images = (
        {s.name: s for s in pictures.samples},
        {image.name: image for image in report.images},
    )
    strips = []
    for trial in sorted(trials, key=telling, reverse=True)[:STRIPS]:
        item = report.objects[trial.object]
        try:
            clean = Image.fromarray(load_pixels(samples[item.image], images[item.image].sha256))
            patched = _patched(clean, trial.against_plain, folder)
        except InputError:
            continue  # a reviewer's machine need not have the data
        strips.append(Strip(item, images[item.image], trial, as_jpeg(clean), as_jpeg(patched)))
    return strips


def _patched(clean: Image.Image, scene: Scene, folder: Path) -> Image.Image:
    patched = clean.copy()
    stacked = ImageFile.read(folder / "attack" / Path(scene.patch_file).name).decode()
    for content, position in zip(
        np.array_split(stacked, len(scene.positions)), scene.positions, strict=True
    ):
        patched.paste(Image.fromarray(content), position)
    return patched
