"""Deriving a report from the evidence. No model runs here."""

from fractions import Fraction
from functools import cache

import numpy as np

from certify.config import Config
from certify.data.classes import match_classes
from certify.defense.guard.recipe import GuardIdentity
from certify.evaluation import model
from certify.evaluation.assessment import Assessment
from certify.evaluation.claim import guard_promise, state_claim
from certify.evaluation.failures import explain_failures
from certify.evaluation.file_names import file_name
from certify.evaluation.intervals import pooled_interval
from certify.evaluation.metrics import Tally
from certify.evaluation.provenance import describe_data, describe_images, describe_origin
from certify.evaluation.rates import rates, rates_by, recalls, share
from certify.evaluation.sampling import independent_samples
from certify.evidence.record import RunRecord, check_patch_fits
from certify.evidence.store import Evidence
from certify.proof.certificate import CERTIFIED, NO_POSITION
from certify.proof.threat import LOCATIONS, Patch, SharePatch, Threat, patch_sizes
from detectors.boxes import Ints, area

_PLOTTED_SHARES = [
    Fraction(percent) / 100 for percent in ("0.1", "0.2", "0.5", "1", "2", "5", "10")
]
_SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}  # COCO's, by box
_VERDICTS: dict[int, bool | None] = {CERTIFIED: True, NO_POSITION: None}


def derive(
    evidence: Evidence,
    record: RunRecord,
    config: Config,
    classes: list[str] | None,
    *,
    samples: Ints | None = None,
) -> model.Report:
    """Work out a report from a finished run.

    Args:
        evidence: The run's stored passes.
        record: The run's record.
        config: The defence, the threat and the scope. It may differ from the run's own.
        classes: Count only objects of these classes. None counts all.
        samples: Each image's independent sample. Default: identical images form one.

    Raises:
        InputError: If the evidence cannot answer for this config, or no object is counted.
    """
    record.check_answers(config.defense)
    check_patch_fits(config, record.dataset)
    match = match_classes(record.dataset, record.names, config.class_map, classes)
    found = Assessment(evidence, record, config, match)
    if samples is None:
        samples = independent_samples(record.image_hashes)
    cover, image = found.cover, samples[found.image]

    def sizes(patch: Patch) -> Ints:
        return patch_sizes(patch, cover.image_wh, cover.objects)

    patch_wh = sizes(config.threat.shape)
    decided, largest = cover.verdicts(patch_wh), cover.largest_patches()
    guarded = _guard_verdicts(found, decided, config.threat) if record.guard else {}
    certified = rates(decided, image)
    group_of = {label: group for group, labels in found.kinds.groups.items() for label in labels}
    areas, seconds = area(cover.objects), np.array(found.seconds)
    in_size = {size: (areas >= low) & (areas < high) for size, (low, high) in _SIZES.items()}
    data, origin = (
        describe_data(record, config, match, classes, found, samples),
        describe_origin(record, config, found),
    )
    per_image = np.bincount(found.image, minlength=data.images)
    return model.Report(
        format=2,
        claim=state_claim(config, data, origin, certified.anywhere),
        config=config,
        data=data,
        plain=_clean(found.plain, per_image, samples, float(np.median(seconds[:, 0]))),
        defended=_clean(found.defended, per_image, samples, float(np.median(seconds.sum(axis=1)))),
        certified=certified,
        guard=_guard(record.guard, found, guarded, config.threat, samples)
        if record.guard
        else None,
        by_class=rates_by(found.name, decided, image),
        by_group=rates_by(
            [group_of.get(match.labels[name]) for name in found.name], decided, image
        ),
        by_size={size: rates(decided[rows], image[rows]) for size, rows in in_size.items()},
        by_patch=[
            model.PatchPoint(
                share=float(part), recall=recalls(cover.verdicts(sizes(SharePatch(part))))
            )
            for part in _PLOTTED_SHARES
        ],
        by_coverage=[
            model.CoveragePoint(min_coverage=least, recall=recalls(covering.verdicts(patch_wh)))
            for least, covering in zip(found.plotted, found.cover_by_coverage, strict=True)
        ],
        failures=explain_failures(
            decided,
            np.array(found.found_clean),
            cover.cuts,
            cover.objects,
            cover.image_wh,
            patch_wh,
        ),
        provenance=origin,
        images=describe_images(record, found, per_image),
        objects=_objects(record, found, decided, largest, guarded),
    )


def _guard_verdicts(found: Assessment, masking: Ints, threat: Threat) -> dict[str, Ints]:
    combined = np.concatenate([image.combined for image in found.guard])
    return {
        "alone": np.concatenate([image.alone for image in found.guard]),
        "combined": combined if threat.suits_guard else masking,
    }


def _guard(
    guard: GuardIdentity, found: Assessment, guarded: dict[str, Ints], threat: Threat, samples: Ints
) -> model.GuardResult:
    alerts = np.array([image.alert for image in found.guard], np.int64)
    return model.GuardResult(
        statement=guard_promise(threat),
        false_alert_rate=alerts.mean(),
        false_alerts=alerts.sum(),
        false_alert_interval=pooled_interval(alerts, np.ones_like(alerts), samples),
        alone=rates(guarded["alone"], samples[found.image]),
        combined=rates(guarded["combined"], samples[found.image]),
        combined_by_class=rates_by(found.name, guarded["combined"], samples[found.image]),
        seconds_per_image=np.median([image.seconds for image in found.guard]),
        source=file_name(guard.source),
        sha256=guard.sha256,
        network=guard.info.network,
        rule=guard.info.rule,
        runtime=guard.runtime,
    )


def _clean(tally: Tally, objects: Ints, samples: Ints, seconds: float) -> model.Clean:
    true, false = np.array(tally.true_boxes), np.array(tally.false_boxes)
    return model.Clean(
        precision=share(true.sum(), true.sum() + false.sum()),
        recall=share(true.sum(), objects.sum()),
        ap50=tally.ap50(),
        true_boxes=true.sum(),
        false_boxes=false.sum(),
        precision_interval=pooled_interval(true, true + false, samples),
        recall_interval=pooled_interval(true, objects, samples),
        seconds_per_image=seconds,
    )


def _objects(
    record: RunRecord, found: Assessment, decided: Ints, largest: Ints, guarded: dict[str, Ints]
) -> list[model.ObjectResult]:
    def by_location(verdicts: Ints) -> dict[str, bool | None]:
        return {
            at: _VERDICTS.get(v, False) for at, v in zip(LOCATIONS, verdicts.tolist(), strict=True)
        }

    @cache  # most objects have the same
    def sides(*by_place: int) -> model.ByLocation[int | None]:
        known = (None if side == NO_POSITION else side for side in by_place)
        return model.ByLocation[int | None](**dict(zip(LOCATIONS, known, strict=True)))

    return [
        model.ObjectResult.model_validate(
            {
                **by_location(decided[row]),
                "image": record.dataset.samples[image].name,
                "class": found.name[row],
                "box": found.cover.objects[row].tolist(),
                "found_clean": found.found_clean[row],
                "largest_patch": sides(*largest[row].tolist()),
                "witnesses": [
                    dict(zip(model.Witness.model_fields, w, strict=True))
                    for w in found.witnesses[row]
                ],
                "guard": {kind: by_location(rows[row]) for kind, rows in guarded.items()} or None,
            }
        )
        for row, image in enumerate(found.image.tolist())
    ]
