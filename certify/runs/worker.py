"""Running the networks on one image, in this process or on a cluster's worker."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from certify.data.dataset import Sample
from certify.data.images import ImageFile
from certify.defense.guard.explainer import Objectness
from certify.defense.guard.recipe import GuardIdentity
from certify.defense.passes import Passes, run_passes, view_passes, whole_pass
from certify.defense.rescorer.info import RescorerIdentity
from certify.defense.rescorer.rescoring import Rescoring
from certify.defense.settings import Defense
from certify.defense.views import ViewBoxes
from certify.errors import InputError, ModelError
from certify.runs.checked_detector import CheckedDetector
from certify.runs.device_checks import ROUNDING, check_device, cpu_reference, on_accelerator
from detectors.boxes import Ints, area
from detectors.errors import blaming
from detectors.loading import Model
from detectors.protocol import Detector, Family, Identity, Pixels
from detectors.settings import DetectorSettings

if TYPE_CHECKING:
    from certify.defense.guard.guard import Guard
    from certify.defense.rescorer.rescorer import Rescorer


@dataclass(frozen=True)
class Setup:
    """The facts about the loaded networks that go into a run's record."""

    source: str
    names: list[str]
    identity: Identity
    settings: DetectorSettings
    view_depth: float
    family: Family | None
    guard: GuardIdentity | None
    rescorer: RescorerIdentity | None


@dataclass(frozen=True)
class Job:
    """The work to do on one image. `key` is the SHA-256 of the image file."""

    sample: Sample
    key: str
    file: ImageFile
    defense: Defense
    wants_passes: bool = False
    wants_objectness: bool = False
    check_repeats: bool = False
    stored: Passes | None = None  # earlier passes, to compare with the detector's output now
    to_rescore: Passes | None = (
        None  # the detector's passes, if a run without the rescorer has them
    )


@dataclass(frozen=True)
class Done:
    """The result of a job. `stale` means that the detector no longer gives the stored passes."""

    key: str
    passes: Passes | None
    objectness: Objectness | None
    stale: bool


class Runner(Protocol):
    """Something that runs jobs: a local worker or a cluster."""

    setup: Setup

    def map(self, jobs: Iterable[Job]) -> Iterator[Done]:
        """Run the jobs, and yield their results in any order."""


class Worker:
    """Runs jobs in this process. A device other than the CPU is checked on the first image.

    Args:
        detector: The loaded detector.
        guard: The objectness guard, if there is one.
        rescorer: The rescorer, if there is one.
        model: What the detector was loaded from. With it, the check includes a comparison with
            the CPU.
    """

    def __init__(
        self,
        detector: Detector,
        guard: "Guard | None" = None,
        rescorer: "Rescorer | None" = None,
        model: Model | None = None,
    ) -> None:
        self._unchecked = on_accelerator(detector)
        self._reference = (
            cpu_reference(model, detector) if self._unchecked and model is not None else None
        )
        self._rescoring = Rescoring(rescorer, detector.names) if rescorer else None
        self._detector, self._guard = CheckedDetector(detector), guard
        self._recheck_every_view = detector.recheck_every_view
        self.setup = Setup(
            detector.source,
            detector.names,
            detector.identity,
            detector.settings,
            detector.view_depth,
            detector.family,
            guard.identity if guard else None,
            rescorer.identity if rescorer else None,
        )

    def map(self, jobs: Iterable[Job]) -> Iterator[Done]:
        """Run the jobs one after another."""
        return map(self.do, jobs)

    def do(self, job: Job) -> Done:
        """Run one job."""
        pixels, passes = _decode(job.file, job.sample, job.key), None
        if job.wants_passes:
            if self._unchecked:
                self._check_device(pixels, job)
            with blaming(f"{self.setup.source} on {job.sample.path}"):
                passes = job.to_rescore or run_passes(self._detector, pixels, job.defense)
            if job.check_repeats and not self._reproduces(pixels, passes, job.defense, ROUNDING):
                raise ModelError(
                    f"{self.setup.source}: it gives other boxes for the same image a second time. "
                    "A detector with dropout or internal state cannot be certified"
                )
            if self._rescoring:
                with blaming(f"the rescorer on {job.sample.path}"):
                    passes = self._rescoring.for_evidence(pixels, passes, job.defense)
        objectness = self._guard(pixels) if self._guard and job.wants_objectness else None
        stale = job.stored is not None and not self._reproduces(pixels, job.stored, job.defense)
        return Done(job.key, passes, objectness, stale)

    def agrees(self, job: Job, passes: Passes) -> bool:
        """Whether this worker gives the same passes as another one, apart from rounding."""
        return self._reproduces(
            _decode(job.file, job.sample, job.key), passes, job.defense, ROUNDING
        )

    def _check_device(self, image: Pixels, job: Job) -> None:
        """Raise `ModelError` if a check fails. Without enough boxes, the next image is used too."""
        with blaming(f"{self.setup.source} on {job.sample.path}"):
            result = check_device(self._detector, self._reference, image, job.defense)
        if result.failed:
            faults = "; ".join(f'"{check.name}" ({check.detail})' for check in result.failed)
            raise ModelError(
                f"{self.setup.source} on {job.sample.path}: the device "
                f"{self.setup.identity.device} failed the check {faults}. Give --device cpu. "
                "`certify doctor MODEL --image IMAGE` repeats the checks"
            )
        if result.enough_boxes:
            self._unchecked, self._reference = False, None

    def _reproduces(
        self, image: Pixels, stored: Passes, defense: Defense, tolerance: float = 0
    ) -> bool:
        """Run the whole image and some or all of its views again, and compare the boxes."""
        seen = stored.seen
        chosen = np.arange(len(seen.views)) if self._recheck_every_view else _two_views(seen)
        with blaming("checking that the detector repeats itself"):
            again = view_passes(self._detector, image, seen.views.take(chosen), defense).found
            whole = whole_pass(self._detector, image, defense)
        before = seen.found.take(np.isin(seen.view, chosen))
        return whole.equals(stored.whole, tolerance) and again.equals(before, tolerance)


def _two_views(seen: ViewBoxes) -> Ints:
    """Return the smallest and the largest view that has boxes."""
    with_boxes = np.unique(seen.view) if len(seen.view) else np.arange(len(seen.views))
    by_size = with_boxes[np.argsort(area(seen.views.rects[with_boxes].astype(np.float64)))]
    return np.unique(np.concatenate([by_size[:1], by_size[-1:]]))


def load_pixels(sample: Sample, sha256: str) -> Pixels:
    """Decode an image of a run. Raises InputError if the file has changed since the run."""
    return _decode(ImageFile.read(Path(sample.path)), sample, sha256)


def _decode(file: ImageFile, sample: Sample, sha256: str) -> Pixels:
    if file.sha256 != sha256:
        raise InputError(f"{sample.path}: the image has changed since the run read it")
    pixels = file.decode()
    if pixels.shape[:2] != (sample.height, sample.width):
        raise InputError(
            f"{sample.path}: it decodes to {pixels.shape[1]}x{pixels.shape[0]}, "
            f"but its header says {sample.width}x{sample.height}"
        )
    return pixels
