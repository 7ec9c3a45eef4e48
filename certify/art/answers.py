"""Classifying image files, with or without a defence."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from certify.art.classifier import Classifier
from certify.art.identity import Identity
from certify.art.masking.defences import Answer, minority_reports, patchcleanser
from certify.art.masking.masked import Masked
from certify.art.pixels import read_batches
from certify.data.images import ImageFile, list_images
from certify.errors import InputError
from certify.proof.threat import Patch

_DEFENCES = {"minority-reports": minority_reports, "patchcleanser": patchcleanser}


class Prediction(BaseModel):
    """One row of what `certify art classify --json` prints."""

    format: Literal[2] = 2
    image: str
    sha256: str  # of the image's file
    label: str = Field(serialization_alias="class")
    alert: bool
    model: Identity | None


def find_images(sources: Sequence[Path]) -> list[Path]:
    """Expand folders into the image files that they contain."""
    found = []
    for source in sources:
        if not (inside := list_images(source) if source.is_dir() else [source]):
            raise InputError(f"{source}: found no images")
        found += inside
    return found


def plain_answers(model: Classifier, paths: Sequence[Path]) -> Iterator[Answer]:
    """Yield the undefended classifier's answer for each image."""
    for images in read_batches(paths, model.description.framing):
        yield from map(Answer, model.scores(images).argmax(1).tolist())


def defended_answers(
    model: Classifier, paths: Sequence[Path], defence: str, patch: Patch, masks: int
) -> Iterator[Answer]:
    """Yield the answer of a sliding-mask defence for each image."""
    for path in paths:
        yield _DEFENCES[defence](Masked(model, ImageFile.read(path).decode(), patch, masks))
