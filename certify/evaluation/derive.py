"""Deriving a report from the evidence. No model runs here."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from itertools import compress

import numpy as np

from certify.config import Config
from certify.defense.guard.recipe import GuardIdentity
from certify.evaluation import model
from certify.evaluation.advice import try_thresholds
from certify.evaluation.assessment import HEADLINE_COVERAGES, Assessment
from certify.evaluation.claim import guard_promise, state_claim
from certify.evaluation.counting import Counted
from certify.evaluation.failures import CAUSES, SIDES, Causes, count_failures, find_causes
from certify.evaluation.file_names import file_name
from certify.evaluation.intervals import pooled_interval
from certify.evaluation.metrics import Tally
from certify.evaluation.provenance import describe_data, describe_images, describe_origin
from certify.evaluation.rates import rates, rates_by, recalls, share
from certify.evaluation.reach import reach_of_floors
from certify.evaluation.sampling import independent_samples
from certify.evaluation.tracks import describe_tracks
from certify.evidence.record import RunRecord, check_patch_fits
from certify.evidence.store import Evidence
from certify.garbage import collector_paused
from certify.proof.certificate import CERTIFIED, NO_POSITION
from certify.proof.threat import LOCATIONS, Patch, SharePatch, Threat, patch_sizes
from detectors.boxes import Ints, area

_PLOTTED_SHARES = [
    Fraction(percent) / 100 for percent in ("0.1", "0.2", "0.5", "1", "2", "5", "10")
]
_SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}  # COCO's, by box
_VERDICTS: dict[int, bool | None] = {CERTIFIED: True, NO_POSITION: None}


@collector_paused()
def derive(
    evidence: Evidence,
    record: RunRecord,
    config: Config,
    classes: list[str] | None,
    by: Sequence[str] = (),
    *,
    samples: Ints | None = None,
) -> model.Report:
    """Work out a report from a finished run.

    Args:
        evidence: The run's stored passes.
        record: The run's record.
        config: The defence, the threat and the scope. It may differ from the run's own.
        classes: Count only objects of these classes. None counts all.
        by: The attributes to give figures for, value by value.
        samples: Each image's independent sample. By default, the frames of a clip form one, and
            so do identical images.

    Raises:
        InputError: If the evidence cannot answer for this config, or no object is counted.
    """
    record.check_answers(config)
    check_patch_fits(config, record.dataset)
    counted = Counted.of(record, config, classes)
    groups = counted.groups(by)
    found = Assessment(evidence, record, config, counted)
    if samples is None:
        samples = independent_samples(record.image_hashes, [s.clip for s in counted.samples])
    cover, sample_of = found.cover, samples[counted.image]
    names = [str(label.name) for label in counted.objects]

    def sizes(patch: Patch) -> Ints:
        return patch_sizes(patch, cover.image_wh, cover.objects)

    patch_wh = sizes(config.threat.shape)
    verdicts, largest = cover.verdicts(patch_wh), cover.largest_patches()
    covering = {least: part.verdicts(patch_wh) for least, part in found.by_coverage.items()}
    guarded = _guard_verdicts(found, verdicts, config.threat) if record.guard else {}
    causes = find_causes(cover, verdicts, np.array(found.found_clean), patch_wh)
    certified = rates(verdicts, sample_of)
    group_of = {label: group for group, labels in found.kinds.groups.items() for label in labels}
    areas, seconds = area(cover.objects), np.array(found.seconds)
    in_size = {size: (areas >= low) & (areas < high) for size, (low, high) in _SIZES.items()}
    data = describe_data(record, config, counted, classes, samples)
    origin = describe_origin(record, config, found.evidence_hash)
    return model.Report(
        format=2,
        claim=state_claim(config, data, origin, certified.anywhere),
        config=config,
        data=data,
        plain=_clean(found.plain, counted, samples, float(np.median(seconds[:, 0]))),
        defended=_clean(found.defended, counted, samples, float(np.median(seconds.sum(axis=1)))),
        certified=certified,
        at_coverage={f"{n:.0%}": rates(covering[n], sample_of) for n in HEADLINE_COVERAGES},
        without_neighbours=rates(found.unshared.verdicts(patch_wh), sample_of),
        guard=_guard(record.guard, found, guarded, config.threat, counted, samples)
        if record.guard
        else None,
        by_class=rates_by(names, verdicts, sample_of),
        by_group=rates_by(
            [group_of.get(counted.match.labels[name]) for name in names], verdicts, sample_of
        ),
        by_size={size: rates(verdicts[rows], sample_of[rows]) for size, rows in in_size.items()},
        by_attribute={
            key: {value: rates(verdicts[rows], sample_of[rows]) for value, rows in values.items()}
            for key, values in groups.items()
        },
        by_patch=[
            model.PatchPoint(
                share=float(part), recall=recalls(cover.verdicts(sizes(SharePatch(part))))
            )
            for part in _PLOTTED_SHARES
        ],
        by_coverage=[
            model.CoveragePoint(min_coverage=least, recall=recalls(covering[least]))
            for least in found.plotted
        ],
        tracks=describe_tracks(counted, verdicts, sample_of),
        failures=count_failures(causes),
        advice=model.Advice(
            floors=reach_of_floors(cover, verdicts, largest),
            thresholds=try_thresholds(evidence, record, config, counted),
        ),
        provenance=origin,
        images=describe_images(record, counted, [image.alert for image in found.guard]),
        objects=_objects(counted, found, verdicts, largest, causes["anywhere"], guarded),
    )


def _guard_verdicts(found: Assessment, masking: Ints, threat: Threat) -> dict[str, Ints]:
    combined = np.concatenate([image.combined for image in found.guard])
    return {
        "alone": np.concatenate([image.alone for image in found.guard]),
        "combined": combined if threat.suits_guard else masking,
    }


def _guard(
    guard: GuardIdentity,
    found: Assessment,
    guarded: dict[str, Ints],
    threat: Threat,
    counted: Counted,
    samples: Ints,
) -> model.GuardResult:
    alerts = np.array([image.alert for image in found.guard], np.int64)
    names, sample_of = [label.name for label in counted.objects], samples[counted.image]
    return model.GuardResult(
        statement=guard_promise(threat),
        false_alert_rate=alerts.mean(),
        false_alerts=alerts.sum(),
        false_alert_interval=pooled_interval(alerts, np.ones_like(alerts), samples),
        alone=rates(guarded["alone"], sample_of),
        combined=rates(guarded["combined"], sample_of),
        combined_by_class=rates_by(names, guarded["combined"], sample_of),
        seconds_per_image=np.median([image.seconds for image in found.guard]),
        source=file_name(guard.source),
        sha256=guard.sha256,
        network=guard.info.network,
        rule=guard.info.rule,
        runtime=guard.runtime,
    )


def _clean(tally: Tally, counted: Counted, samples: Ints, seconds: float) -> model.Clean:
    (true, false), by_iou = tally.boxes, tally.average_precisions()
    return model.Clean(
        precision=tally.precision,
        recall=share(true.sum(), len(counted.objects)),
        ap50=by_iou[0],
        ap50_95=float(np.mean(by_iou)),
        true_boxes=true.sum(),
        false_boxes=false.sum(),
        precision_interval=pooled_interval(true, true + false, samples),
        recall_interval=pooled_interval(true, counted.per_image, samples),
        seconds_per_image=seconds,
    )


def _objects(
    counted: Counted,
    found: Assessment,
    verdicts: Ints,
    largest: Ints,
    causes: Causes,
    guarded: dict[str, Ints],
) -> list[model.ObjectResult]:
    @cache  # most objects share their answers with many others
    def by_location(*row: int) -> dict[str, bool | None]:
        return {at: _VERDICTS.get(v, False) for at, v in zip(LOCATIONS, row, strict=True)}

    @cache
    def sides(*row: int) -> model.ByLocation[int | None]:
        return model.ByLocation[int | None].of(None if n == NO_POSITION else n for n in row)

    @cache
    def margins(*row: float | None) -> model.ByLocation[float | None]:
        return model.ByLocation[float | None].of(row)

    images = [counted.samples[row] for row in counted.image.tolist()]
    return [
        model.ObjectResult.model_validate(
            {
                **by_location(*verdicts[row].tolist()),
                "image": image.name,
                "class": label.name,
                "id": label.id,
                "attributes": image.attributes | label.attributes,
                "box": label.box,
                "found_clean": found.found_clean[row],
                "cause": CAUSES[causes.first[row]],
                "unsafe_sides": list(compress(SIDES, causes.sides[row].tolist())),
                "largest_patch": sides(*largest[row].tolist()),
                "margin": margins(*(None if math.isnan(n) else n for n in found.margins[row])),
                "witnesses": found.witnesses[row],
                "guard": {kind: by_location(*rows[row].tolist()) for kind, rows in guarded.items()}
                or None,
            }
        )
        for row, (label, image) in enumerate(zip(counted.objects, images, strict=True))
    ]
