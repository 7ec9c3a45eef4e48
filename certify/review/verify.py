"""Checking a report against its evidence."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from certify.data.formats import AnyPath
from certify.defense.passes import view_passes, views_for
from certify.defense.rescorer.rescoring import Rescoring
from certify.defense.views import Views
from certify.deployment import DefendedDetector, GuardSource, RescorerSource
from certify.errors import InputError, ModelError
from certify.evaluation.attack_model import broken_warning
from certify.evaluation.model import (
    REPORT_FILE,
    MalformedReportError,
    ObjectResult,
    Report,
    read_report,
)
from certify.evaluation.rerun_model import Rerun, lost_certificates
from certify.evidence.origins import recorded_settings
from certify.evidence.record import RunRecord
from certify.evidence.store import Evidence, open_evidence
from certify.files import file_hash
from certify.garbage import collector_paused
from certify.progress import Progress, unwatched
from certify.review.audit import departures
from certify.review.certificates import BoxesByView, CertificateCheck
from certify.review.rerun_files import clear_rerun, save_rerun
from certify.review.second_process import start_checks
from certify.runs.reload import reload_detector, reload_guard, reload_rescorer, with_images_in
from certify.runs.worker import load_pixels
from detectors.errors import blaming
from detectors.loading import Model
from detectors.protocol import Detector, Precision

if TYPE_CHECKING:
    from certify.defense.rescorer.rescorer import Rescorer

MAX_FAULTS = 20


@dataclass(frozen=True)
class VerifyResult:
    """The outcome of `verify`. It is true in an `if` or `assert` only when there is no fault.

    Attributes:
        faults: One line for each fault, or for each object that lost a certificate in `rerun`.
            Only the first 20 are listed.
        objects: How many objects the report lists.
        witnesses: How many witnesses it lists.
        objects_rerun: For how many objects the model was run again.
        evidence_sha256: The hash of the evidence, as the report states it.
        rerun: After `rerun="all"`, the certificates that hold on this machine. It is None if the
            report itself has a fault.
        record: The file that `rerun` was written to.
        objects_lost: How many objects lost a certificate in `rerun`.
    """

    faults: list[str]
    objects: int = 0
    witnesses: int = 0
    objects_rerun: int = 0
    evidence_sha256: str = ""
    rerun: Rerun | None = field(default=None, repr=False)
    record: Path | None = None
    objects_lost: int = 0

    @property
    def passed(self) -> bool:
        """Whether the report is verified."""
        return not self.faults

    def __bool__(self) -> bool:
        return self.passed


def verify(
    run: AnyPath,
    *,
    rerun: int | Literal["all"] = 0,
    model: Model | None = None,
    precision: Precision | None = None,
    device: str | None = None,
    guard: GuardSource = None,
    rescorer: RescorerSource = None,
    images: AnyPath | None = None,
    out: AnyPath | None = None,
    progress: Progress = unwatched,
) -> VerifyResult:
    """Check a run's certificates, figures and pages against its evidence.

    Args:
        run: The folder that `certify run` wrote.
        rerun: Also run the model again on the witness views of this many random objects. With
            "all", find which certificates hold on this machine, and write a record of that.
        model: The model for `rerun`. With "all", it can be any export of the run's model. Default:
            the file that the run names, which is then loaded and can run code. For a folder from
            someone else, give your own copy.
        precision: The number format for `rerun`. Default: the run's.
        device: Where `rerun` runs. Default: CUDA if it is available.
        guard: The run's guard for `rerun="all"`, if it has moved.
        rescorer: The run's rescorer for `rerun`, if it has moved.
        images: The folder of the run's images for `rerun`, if they have moved.
        out: The JSON file for the record. Default: rerun.json in the run's folder. The config to
            deploy is written beside it, as a YAML file.
        progress: Called during `rerun="all"` with the number of finished images and the total.

    Returns:
        The faults that were found, if any.

    Raises:
        InputError: The run is unfinished, or its evidence or an image cannot be read.
        ModelError: The model cannot be loaded or run, or has other classes than the run's.
    """
    if rerun != "all" and not (isinstance(rerun, int) and rerun >= 0):
        raise InputError("--rerun must be 0 or more, or all")
    if rerun != "all" and (guard or out):
        raise InputError("--guard and --out need --rerun all")
    if not rerun and (precision or device or images):
        raise InputError("--precision, --device and --images need --rerun")
    folder = Path(run).expanduser()
    with open_evidence(folder) as evidence:
        path = (
            clear_rerun(folder, Path(out).expanduser() if out else None) if rerun == "all" else None
        )
        with collector_paused():
            try:
                report, report_sha256 = read_report(folder), file_hash(folder / REPORT_FILE)
            except MalformedReportError as error:
                return VerifyResult([str(error)])
            record = evidence.record()
            verifier = _Verifier(report, evidence, record)
            faults = verifier.faults()
        faults += filter(None, [broken_warning(folder, report)])
        witnesses = sum(len(item.witnesses) for item in report.objects)
        result = VerifyResult(
            faults, len(report.objects), witnesses, 0, report.provenance.hashes.evidence
        )
        again = verifier.sample(len(report.objects) if rerun == "all" else rerun)
        if faults or not (again or path):
            return result
        result, record = replace(result, objects_rerun=len(again)), with_images_in(record, images)
        detector = reload_detector(record, model, device, precision)
        loaded = reload_rescorer(record, rescorer, device)
        if not path:
            found = verifier.rerun_faults(again, record, detector, loaded)
            return replace(result, faults=list(islice(found, MAX_FAULTS)))
        from certify.review.rerun import rerun_all  # OpenCV is slow to import

        defended = _deployed(report, record, detector, reload_guard(record, guard, device), loaded)
        held = rerun_all(report, report_sha256, evidence, record, defended, progress)
    save_rerun(folder, path, held, report, defended.config)
    lost = [
        f"{item.described()}: not proved on this machine: {', '.join(names)}"
        for item, now in zip(report.objects, held.objects, strict=True)
        if (names := lost_certificates(item, now))
    ]
    return replace(
        result, faults=lost[:MAX_FAULTS], rerun=held, record=path, objects_lost=len(lost)
    )


def _deployed(
    report: Report,
    record: RunRecord,
    detector: Detector,
    guard: GuardSource,
    rescorer: RescorerSource,
) -> DefendedDetector:
    """Put the report's defence around a detector, with a config that loads it in the same way."""
    if detector.names != record.names:
        raise ModelError(
            f"{detector.source}: its class names are not the run's, so it is not an export of the "
            "run's model"
        )
    settings = recorded_settings(report.config, record.identity.preprocessing)
    config = report.config.model_copy(update={"detector": detector.settings.updated(settings)})
    return DefendedDetector(detector, config, guard, rescorer)


class _Verifier:
    """Each check gives one line for each fault that it finds."""

    def __init__(self, report: Report, evidence: Evidence, record: RunRecord) -> None:
        self._report, self._evidence, self._record = report, evidence, record
        self._certificates = CertificateCheck(report, evidence, record)

    def faults(self) -> list[str]:
        folder, objects = self._evidence.path.parent, len(self._report.objects)
        pending = start_checks(folder, objects, MAX_FAULTS)
        try:
            # Labels, intervals, clean figures and provenance must be what the evidence gives too.
            rest = list(departures(self._report, self._evidence, self._record))
        except InputError as error:
            return [str(error)]
        finally:
            (found,) = pending
        return [*found.certificates, *rest][:MAX_FAULTS] or found.pages

    def rerun_faults(
        self,
        objects: list[ObjectResult],
        record: RunRecord,
        detector: Detector,
        rescorer: "Rescorer | None",
    ) -> Iterator[str]:
        if (detector.identity.weights, detector.names) != (record.identity.weights, record.names):
            yield (
                f"{detector.source}: these are not the weights that were certified; to check an "
                "export, use --rerun all"
            )
            return
        rescoring = Rescoring(rescorer, record.names) if rescorer else None
        images = record.images_by_name()
        for item in objects:
            sample, key = images[item.image]
            views = Views(sample.width, sample.height, np.array([w.view for w in item.witnesses]))
            deployed = views_for(detector, sample.width, sample.height, self._report.config.defense)
            if not {w.view for w in item.witnesses} <= set(map(tuple, deployed.rects.tolist())):
                yield f"{item.described()}: the defence does not make its witnesses' views"
            pixels, case = load_pixels(sample, key), self._certificates.case(item)
            with blaming(f"{record.model} on {sample.path}"):
                seen = view_passes(detector, pixels, views, self._report.config.defense)
                seen = rescoring.for_views(pixels, seen) if rescoring else seen
            boxes = BoxesByView(seen)
            for witness in item.witnesses:
                rows = boxes[witness.view]
                if not any(case.is_witness(witness.view, row, rows) for row in rows):
                    yield f"{item.described()}: the model now gives no witness in {witness.view}"

    def sample(self, count: int) -> list[ObjectResult]:
        """Other objects each time, so that a forger cannot know which will be run again."""
        witnessed = [item for item in self._report.objects if item.witnesses]
        return random.sample(witnessed, min(count, len(witnessed)))
