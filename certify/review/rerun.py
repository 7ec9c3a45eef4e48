"""Running a report's witnesses again, with the detector that will be deployed.

A certificate holds if that detector proves it afresh, on views that its own defence makes. The
stored evidence only suggests which of those views are worth running.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import islice

import numpy as np

from certify import __version__
from certify.data.dataset import Sample
from certify.defense.admission import admit
from certify.defense.guard.explainer import Objectness
from certify.defense.kinds import Kinds
from certify.defense.output import merge
from certify.defense.passes import view_passes, views_for, whole_pass
from certify.defense.views import ViewBoxes, Views
from certify.deployment import DefendedDetector
from certify.errors import ModelError
from certify.evaluation.counting import Counted
from certify.evaluation.file_names import file_name
from certify.evaluation.guard_assessment import assess_guard
from certify.evaluation.metrics import Truth
from certify.evaluation.model import ByLocation, GuardVerdicts, ObjectResult, Report
from certify.evaluation.rates import rates, rates_by
from certify.evaluation.rerun_model import (
    HeldGuard,
    HeldObject,
    Rerun,
    certificates,
    lost_certificates,
)
from certify.evidence.record import RunRecord
from certify.evidence.store import Evidence
from certify.progress import Progress
from certify.proof.certificate import CERTIFIED, NO_POSITION
from certify.proof.certifier import Witnesses, find_witnesses
from certify.proof.threat import LOCATIONS, patch_sizes
from certify.review.rerun_views import Rects, needed_views, stand_ins
from certify.runs.checked_detector import CheckedDetector
from certify.runs.device_checks import ROUNDING
from certify.runs.worker import load_pixels
from detectors.boxes import Ints
from detectors.detections import Detections
from detectors.errors import blaming
from detectors.protocol import Pixels
from detectors.yolo.detector import Yolo


def rerun_all(
    report: Report,
    report_sha256: str,
    evidence: Evidence,
    record: RunRecord,
    defended: DefendedDetector,
    progress: Progress,
) -> Rerun:
    """Find which certificates of a verified report hold for `defended`.

    Args:
        report: The report.
        report_sha256: The hash of its file.
        evidence: The run's evidence.
        record: The run's record, with the paths that its images have on this machine.
        defended: The deployment to check. It must have the report's defence and class names.
        progress: Called with the number of finished images and the total.

    Raises:
        InputError: An image is missing, or is not the run's.
        ModelError: The detector fails, or does not repeat itself.
    """
    counted = Counted.of(record, report.config, report.data.classes)
    rerunner, items = _Rerunner(report, evidence, record, defended), iter(report.objects)
    images = zip(counted.samples, record.image_hashes, counted.per_image.tolist(), strict=True)
    held: list[HeldObject] = []
    needed = iter(needed_views(report))
    for done, (sample, key, count) in enumerate(images, 1):
        truth = Truth.of(sample, counted.match)
        views = [view for views in islice(needed, count) for view in views]
        held += rerunner.held_in(_Image(sample, key, truth, list(islice(items, count)), views))
        progress(done, len(counted.samples))

    samples, verdicts = report.object_samples(), _coded(held)
    groups = Kinds(defended.defense, record.names).groups
    group_of = {label: group for group, labels in groups.items() for label in labels}
    guard, guarded = None, [item.guard for item in held if item.guard]
    if defended.guard:
        guard = HeldGuard(
            alone=rates(_coded([item.alone for item in guarded]), samples),
            combined=rates(_coded([item.combined for item in guarded]), samples),
            runtime=defended.guard.identity.runtime,
        )
    rescoring = defended.rescoring
    return Rerun(
        format=1,
        report_sha256=report_sha256,
        date=datetime.now(UTC).isoformat(timespec="seconds"),
        model=file_name(defended.detector.source),
        ran=defended.binding,
        versions={"patchcert": __version__, **defended.detector.identity.libraries},
        rescorer_runtime=rescoring.rescorer.identity.runtime if rescoring else None,
        views_run=rerunner.views_run,
        certified=rates(verdicts, samples),
        by_class=rates_by([item.name for item in held], verdicts, samples),
        by_group=rates_by(
            [group_of.get(counted.match.labels[item.name]) for item in held], verdicts, samples
        ),
        guard=guard,
        objects=held,
    )


@dataclass(frozen=True)
class _Image:
    sample: Sample
    key: str
    truth: Truth
    items: list[ObjectResult]
    needed: Rects  # the views that the report's claims rest on


class _Rerunner:
    """Checks the certificates of one image at a time."""

    def __init__(
        self, report: Report, evidence: Evidence, record: RunRecord, defended: DefendedDetector
    ) -> None:
        self._evidence, self._pipeline = evidence, record.pipeline
        self._defended, self._detector = defended, CheckedDetector(defended.detector)
        self._defense, self._threat = defended.defense, report.config.threat
        self._kinds = Kinds(self._defense, record.names)
        # On CUDA, a YOLO checkpoint runs views in batches, and scores depend on a batch's size.
        is_yolo = isinstance(defended.detector, Yolo)
        self._needs_every_view = is_yolo and defended.binding.runtime == "torch"
        self._has_repeated = False
        self.views_run = 0

    def held_in(self, image: _Image) -> list[HeldObject]:
        """Run the needed witnesses' views, and then more only while a certificate is missing."""
        items, sample = image.items, image.sample
        if not image.needed and not any(any(certificates(item)) for item in items):
            return [_unchanged(item) for item in items]
        pixels = load_pixels(sample, image.key)
        views = views_for(self._detector, sample.width, sample.height, self._defense)
        with blaming(f"{self._detector.source} on {sample.path}"):
            guarded = self._guard_passes(pixels)
            every_view = np.arange(len(views))
            rows = every_view if self._needs_every_view else stand_ins(image.needed, views)
            seen = self._run(pixels, views.take(rows))
            held = self._judge(image, seen, guarded)
            for choose in (self._other_witnesses, self._for_the_guard):
                if len(more := np.setdiff1d(choose(image, held, views), rows)):
                    rows = np.concatenate([rows, more])
                    seen = _joined(seen, self._run(pixels, views.take(more)))
                    held = self._judge(image, seen, guarded)
        return held

    def _other_witnesses(self, image: _Image, held: list[HeldObject], views: Views) -> Ints:
        """The report lists only the deepest witnesses. Others may prove a certificate too."""
        losses = map(lost_certificates, image.items, held)
        if not (lost := [row for row, names in enumerate(losses) if names]):
            return np.empty(0, np.int64)
        pairs = self._witnesses(image, self._evidence.passes(self._pipeline, image.key).seen).pairs
        return stand_ins(pairs["view"][np.isin(pairs["object"], lost)].tolist(), views)

    def _for_the_guard(self, image: _Image, held: list[HeldObject], views: Views) -> Ints:
        """A combined certificate needs no alert on the clean image, which every view affects."""
        losses = map(lost_certificates, image.items, held)
        lost = any(name.startswith("combined") for names in losses for name in names)
        return np.arange(len(views) if lost and self._threat.suits_guard else 0)

    def _guard_passes(self, pixels: Pixels) -> tuple[Detections, Objectness] | None:
        if not (guard := self._defended.guard):
            return None
        return whole_pass(self._detector, pixels, self._defense), guard(pixels)

    def _run(self, pixels: Pixels, views: Views) -> ViewBoxes:
        seen = view_passes(self._detector, pixels, views, self._defense)
        self.views_run += len(views)
        if len(seen.found) and not self._has_repeated:
            again = view_passes(self._detector, pixels, views, self._defense)
            if not again.found.equals(seen.found, ROUNDING):
                raise ModelError(
                    "it gives other boxes for the same views a second time. A detector with "
                    "dropout or internal state cannot be certified"
                )
            self._has_repeated = True
        rescoring = self._defended.rescoring
        return rescoring.for_views(pixels, seen) if rescoring else seen

    def _witnesses(self, image: _Image, seen: ViewBoxes) -> Witnesses:
        admitted, truth = admit(seen, self._defense, self._kinds), image.truth
        return find_witnesses(
            admitted, truth.object_boxes, truth.object_labels, self._defense, self._kinds
        ).against(self._threat)

    def _judge(
        self, image: _Image, seen: ViewBoxes, guarded: tuple[Detections, Objectness] | None
    ) -> list[HeldObject]:
        threat, witnesses = self._threat, self._witnesses(image, seen)
        cover = witnesses.cover(threat.patches)
        verdicts = cover.verdicts(patch_sizes(threat.shape, cover.image_wh, cover.objects))
        alone = combined = verdicts
        if guarded and self._defended.guard:
            whole, objectness = guarded
            rule, size = (
                self._defended.guard.identity.info.rule,
                (seen.views.width, seen.views.height),
            )
            output = merge(whole, seen, self._defense, self._kinds)
            assessed = assess_guard(
                objectness, rule, size, output, image.truth, cover.cuts, threat, self._kinds
            )
            alone, combined = assessed.alone, assessed.combined if threat.suits_guard else verdicts
        return list(map(_held, image.items, verdicts, cover.largest_patches(), alone, combined))


def _joined(first: ViewBoxes, second: ViewBoxes) -> ViewBoxes:
    views = replace(first.views, rects=np.concatenate([first.views.rects, second.views.rects]))
    adjustments = [part.adjustments for part in (first, second) if part.adjustments is not None]
    return ViewBoxes(
        views,
        Detections.join([first.found, second.found]),
        np.concatenate([first.view, second.view + len(first.views)]),
        np.concatenate(adjustments) if adjustments else None,
    )


def _unchanged(item: ObjectResult) -> HeldObject:
    return HeldObject(**{field: getattr(item, field) for field in HeldObject.model_fields})


def _held(
    item: ObjectResult, verdicts: Ints, largest: Ints, alone: Ints, combined: Ints
) -> HeldObject:
    """What the report states and the rerun proves too. A rerun never adds a certificate."""
    sides = (item.largest_patch[at] for at in LOCATIONS)
    largest_patch = ByLocation[int | None].of(
        side and min(side, proved) for side, proved in zip(sides, largest.tolist(), strict=True)
    )
    guard = item.guard and GuardVerdicts(
        alone=_both(item.guard.alone, alone), combined=_both(item.guard.combined, combined)
    )
    changes = {**dict(_both(item, verdicts)), "largest_patch": largest_patch, "guard": guard}
    return _unchanged(item).model_copy(update=changes)


def _both(stated: ByLocation[bool | None], proved: Ints) -> ByLocation[bool | None]:
    pairs = zip(LOCATIONS, proved.tolist(), strict=True)
    return ByLocation[bool | None].of(stated[at] and verdict == CERTIFIED for at, verdict in pairs)


def _coded(objects: Sequence[ByLocation[bool | None]]) -> Ints:
    rows = [[NO_POSITION if item[at] is None else item[at] for at in LOCATIONS] for item in objects]
    return np.array(rows, np.int64)
