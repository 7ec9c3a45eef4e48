"""What a run was asked to do, and what it ran on."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from pydantic import BaseModel, ConfigDict

from certify.binding import Binding
from certify.config import Config
from certify.data.dataset import Attributes, Dataset, Sample
from certify.data.metadata import with_metadata
from certify.defense.guard.recipe import GuardIdentity
from certify.defense.passes import Floors
from certify.defense.rescorer.info import RescorerIdentity
from certify.defense.settings import Defense
from certify.errors import InputError
from certify.migrations import EVIDENCE, in_format_1_terms
from detectors.protocol import Family, Identity, versions

# Raise this with any change to how views are planned, cut or decoded, to retire old evidence.
PIPELINE_REVISION = 2
# The same for the rescorer: which boxes it judges, how they are cropped, and what it adds.
RESCORER_REVISION = 1


class BeforeMetadata(BaseModel):
    """What a metadata file changed in a dataset, so that another file can take its place."""

    images: list[tuple[Attributes, str | None]]  # each image's own attributes and clip
    notes: list[str]

    def restore(self, dataset: Dataset) -> Dataset:
        """Return the dataset as its labels describe it."""
        samples = [
            replace(sample, attributes=attributes, clip=clip)
            for sample, (attributes, clip) in zip(dataset.samples, self.images, strict=True)
        ]
        return replace(dataset, samples=samples, notes=self.notes)


class RunRecord(BaseModel):
    """The model, config, labels and images of a run. Fields added after format 1 need defaults."""

    model_config = ConfigDict(frozen=True)

    format: int = EVIDENCE.current  # the version in which it was stored
    model: str
    working_folder: str  # `model` may be relative to it
    names: list[str]
    identity: Identity
    view_depth: float  # the detector's own, for a config that gives none
    family: Family | None = None
    config: Config
    floors: Floors
    pipeline: str
    guard: GuardIdentity | None = None
    guard_key: str = ""
    rescorer: RescorerIdentity | None = None
    dataset: Dataset  # only the images that the run covers
    available_images: int
    limit: int | None
    classes: list[str] | None
    by: list[str] = []
    before_metadata: BeforeMetadata | None = None
    pictures: bool
    version: str
    image_hashes: list[str] = []
    finished_at: str | None = None

    def images_by_name(self) -> dict[str, tuple[Sample, str]]:
        """Return each image of a finished run, with its hash."""
        return {
            s.name: (s, key) for s, key in zip(self.dataset.samples, self.image_hashes, strict=True)
        }

    def with_metadata(self, path: str | os.PathLike[str] | None) -> "RunRecord":
        """Return the record with a CSV file's image attributes, in place of any earlier file's.

        Raises:
            InputError: If the file cannot be read, or does not describe these images.
        """
        if path is None:
            return self
        own = self.before_metadata.restore(self.dataset) if self.before_metadata else self.dataset
        before = BeforeMetadata(
            images=[(sample.attributes, sample.clip) for sample in own.samples], notes=own.notes
        )
        dataset = with_metadata(own, path)
        return self.model_copy(update={"dataset": dataset, "before_metadata": before})

    def binding(self, config: Config) -> Binding:
        """Return the deployment that this run certifies under a config."""
        return binding_of(self.identity, self.names, self.guard, self.rescorer, config)

    def check_answers(self, config: Config) -> None:
        """Raise `InputError` if the config needs boxes that the evidence does not hold."""
        config.check_rescorer(self.rescorer is not None)
        if config.detector != self.config.detector:
            raise InputError(
                f"the evidence is for detector: {self.config.detector.model_dump()}, but the "
                f"config has detector: {config.detector.model_dump()}. To change these settings, "
                "use `certify run`"
            )
        ran, defense = self.config.defense, config.defense
        for key in ("views", "lines", "depth", "fine_cuts"):
            if (has := getattr(ran, key)) != (wants := getattr(defense, key)):
                raise InputError(
                    f"the evidence is for {key}: {has}, but the config means {key}: {wants}. "
                    "Set that key, or run again"
                )
        for key, floor in (
            ("base_threshold", self.floors.whole),
            ("inner_threshold", self.floors.view),
            ("edge_threshold", self.floors.view),
        ):
            if (threshold := getattr(defense, key)) < floor:
                raise InputError(
                    f"{key} {threshold:g} is below the evidence, which keeps boxes above "
                    f"{floor:g}; run again with this config"
                )


def binding_of(
    detector: Identity,
    names: Sequence[str],
    guard: GuardIdentity | None,
    rescorer: RescorerIdentity | None,
    config: Config,
) -> Binding:
    """Describe a deployment by the hashes of its parts."""
    hashes = guard.sha256 if guard else None, rescorer.sha256 if rescorer else None
    return Binding.of(detector, names, *hashes, config_hash(config))


def pipeline_key(identity: Identity, names: list[str], defense: Defense) -> str:
    """Hash everything besides an image's bytes that decides its passes."""
    return digest(
        [
            PIPELINE_REVISION,
            asdict(identity),
            names,
            versions("pillow"),
            defense.views,
            defense.lines,
            defense.depth,
            asdict(Floors.under(defense)),
            # Left out otherwise, so that the evidence of earlier releases is still found.
            *([defense.fine_cuts] if defense.fine_cuts != "never" else []),
        ]
    )


def rescored_key(pipeline: str, rescorer: RescorerIdentity | None) -> str:
    """Hash everything that decides an image's passes once a rescorer has adjusted them."""
    if rescorer is None:
        return pipeline
    return digest([pipeline, RESCORER_REVISION, rescorer.sha256, rescorer.runtime])


def guard_key(guard: GuardIdentity) -> str:
    """Hash everything besides an image's bytes that decides its objectness."""
    return digest([PIPELINE_REVISION, guard.sha256, guard.runtime, versions("pillow")])


def short_hash(sha256: str) -> str:
    """Shorten an image's hash, for the lists of images that training or tuning has seen."""
    return sha256[:12]


def config_hash(config: Config) -> str:
    """Hash what a config means. The result is the same in every release."""
    return digest(in_format_1_terms(config.model_dump()))


def labels_hash(samples: Sequence[Sample]) -> str:
    """Hash each image's classes and boxes, without attributes. It is the same in every release."""

    def boxes(sample: Sample) -> list[tuple[object, ...]]:
        return sorted(((label.name, label.box, label.kind) for label in sample.labels), key=str)

    return digest([(sample.name, boxes(sample)) for sample in samples])


def digest(value: Any) -> str:
    """Return the SHA-256 of a value's JSON."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def check_patch_fits(config: Config, dataset: Dataset) -> None:
    """Raise `InputError` if the patch is larger than one of the images."""
    patch = config.threat.shape
    for sample in () if patch.of_object else dataset.samples:
        width, height = patch.size((sample.width, sample.height))
        if width > sample.width or height > sample.height:
            raise InputError(
                f"{sample.path}: the patch {patch} ({width}x{height} pixels) is larger than "
                f"the image ({sample.width}x{sample.height})"
            )
