"""Computing both sliding-mask certificates on a dataset."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import torch
from pydantic import BaseModel

from certify.art.classifier import Classifier, is_right
from certify.art.identity import Identity, images_identity
from certify.art.margins import without_margins
from certify.art.masking import defences
from certify.art.masking.compiled import fastest_oracles
from certify.art.sample import Sample
from certify.data.images import ImageFile
from certify.progress import Progress, unwatched
from certify.proof.threat import Patch
from detectors.runtimes.torch import torch_threads


class Verdicts(BaseModel):
    """The results for one image."""

    image: str
    sha256: str
    label: str
    has_margins: bool  # the defences see white margins, even if the model otherwise trims them
    plain_right: bool
    minority_reports_right: bool  # and no alert
    minority_reports_certified: bool
    patchcleanser_right: bool
    patchcleanser_certified: bool


class Rates(BaseModel):
    """The balanced accuracies of one defence."""

    clean_accuracy: float
    certified_accuracy: float


class Certification(BaseModel):
    """The result that `certify art certify --json` prints. Accuracies are balanced."""

    format: Literal[2] = 2
    model: Identity | None
    data: Identity  # only the images that were used
    patch: str
    masks: int
    images: int
    classes: list[str]  # those that have images
    plain_accuracy: float
    minority_reports: Rates
    patchcleanser: Rates
    verdicts: list[Verdicts]


def certify_sample(
    model: Classifier, sample: Sample, patch: Patch, masks: int, progress: Progress = unwatched
) -> Certification:
    """Run and certify both defences on each image, with up to `masks` masks per axis."""
    oracles = fastest_oracles(model, patch, masks)

    def judged(path: Path, truth: int) -> Verdicts:
        file = ImageFile.read(path)
        pixels = file.decode()
        oracle, undefended = oracles.for_image(pixels), model.description.framing(pixels)
        return Verdicts(
            image=str(path),
            sha256=file.sha256,
            label=sample.task.classes[truth],
            has_margins=without_margins(pixels).shape != pixels.shape,
            plain_right=bool(is_right(model, undefended[None], torch.tensor([truth]))),
            minority_reports_right=defences.minority_reports(oracle) == defences.Answer(truth),
            minority_reports_certified=defences.certified_right_or_alerted(oracle, truth),
            patchcleanser_right=defences.patchcleanser(oracle).label == truth,
            patchcleanser_certified=defences.certified_right(oracle, truth),
        )

    verdicts: list[Verdicts] = []
    progress(0, len(sample.paths))
    with (
        torch_threads(torch.get_num_threads() // oracles.at_once),
        ThreadPoolExecutor(oracles.at_once) as pool,
    ):
        for each in pool.map(judged, sample.paths, sample.labels.tolist()):
            verdicts.append(each)
            progress(len(verdicts), len(sample.paths))

    def share(key: str) -> float:
        return sample.balanced(torch.tensor([getattr(each, key) for each in verdicts]))

    def rates(defence: str) -> Rates:
        return Rates(
            clean_accuracy=share(f"{defence}_right"),
            certified_accuracy=share(f"{defence}_certified"),
        )

    return Certification(
        model=model.identity,
        data=images_identity(sample.name, sample.folders, (each.sha256 for each in verdicts)),
        patch=str(patch),
        masks=masks,
        images=len(verdicts),
        classes=sorted({each.label for each in verdicts}),
        plain_accuracy=share("plain_right"),
        minority_reports=rates("minority_reports"),
        patchcleanser=rates("patchcleanser"),
        verdicts=verdicts,
    )
