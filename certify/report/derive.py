"""Deriving a report from the evidence. No model runs here."""

from collections import Counter
from fractions import Fraction
from itertools import zip_longest
from typing import get_args

import numpy as np

from certify.config import Config
from certify.data.classes import ClassMatch, match_classes
from certify.defense.guard.recipe import GuardIdentity
from certify.proof.certificate import CERTIFIED, NO_POSITION, verdicts
from certify.proof.threat import LOCATIONS, Patch, SharePatch, parse_patch
from certify.report import model
from certify.report.claim import guard_promise, state_claim
from certify.report.failures import explain_failures
from certify.report.intervals import interval
from certify.runs.assess import Assessment, assess
from certify.runs.evidence import Evidence
from certify.runs.metrics import Tally
from certify.runs.record import RunRecord, check_patch_fits, digest, short_hash
from detectors.boxes import Flags, Ints, area

_PLOTTED_SHARES = [
    Fraction(percent) / 100 for percent in ("0.1", "0.2", "0.5", "1", "2", "5", "10")
]
_SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}  # COCO's, by box


def derive(
    evidence: Evidence, record: RunRecord, config: Config, classes: list[str] | None
) -> model.Report:
    record.check_answers(config.defense)
    check_patch_fits(config, record.dataset)
    match = match_classes(record.dataset, record.names, config.class_map, classes)
    found = assess(evidence, record, config, match)
    table = _Objects(found, record)
    patch = parse_patch(config.threat.patch)
    decided = table.verdicts(patch)
    certified = table.rates(decided)
    areas = area(table.boxes)
    data, provenance = _data(record, match, classes, found), _provenance(record, config, found)
    seconds = np.array(found.seconds)
    per_image = np.bincount(table.image, minlength=data.images)
    return model.Report(
        format=1,
        claim=state_claim(config, data, provenance, certified.anywhere),
        config=config,
        data=data,
        plain=_clean(found.plain, per_image, float(np.median(seconds[:, 0]))),
        defended=_clean(found.defended, per_image, float(np.median(seconds.sum(axis=1)))),
        certified=certified,
        guard=_guard(record.guard, found, table, config) if record.guard else None,
        by_class=table.rates_by_class(decided),
        by_size={
            size: table.rates(decided, (areas >= low) & (areas < high))
            for size, (low, high) in _SIZES.items()
        },
        by_patch=[
            model.PatchPoint(share=float(share), recall=_recalls(table.verdicts(SharePatch(share))))
            for share in _PLOTTED_SHARES
        ],
        by_coverage=[
            model.CoveragePoint(min_coverage=least, recall=_recalls(table.verdicts(patch, level)))
            for level, least in enumerate(found.coverages[1:], 1)
        ],
        failures=explain_failures(
            decided,
            np.array(found.found_clean),
            table.lines[:, 0],
            table.boxes,
            table.image_wh,
            table.patch_wh(patch),
        ),
        provenance=provenance,
        images=_images(record, found, per_image),
        objects=_objects(record, found, decided),
    )


class _Objects:
    """All of a run's objects as arrays, so that any patch is certified in one call."""

    def __init__(self, found: Assessment, record: RunRecord) -> None:
        self._sizes = [(sample.width, sample.height) for sample in record.dataset.samples]
        self._names = np.array(found.name, object)
        self.image = np.array(found.image)
        self.boxes = np.array(found.box)
        self.lines = np.concatenate(found.lines)
        self.image_wh = np.array(self._sizes)[self.image]

    def patch_wh(self, patch: Patch) -> Ints:
        by_size = {size: patch.size(*size) for size in set(self._sizes)}
        sizes: Ints = np.array([by_size[size] for size in self._sizes])[self.image]
        return sizes

    def verdicts(self, patch: Patch, coverage_level: int = 0) -> Ints:
        return verdicts(
            self.lines[:, coverage_level], self.boxes, self.image_wh, self.patch_wh(patch)
        )

    def rates_by_class(self, decided: Ints) -> dict[str, model.ByLocation[model.Certified]]:
        commonest_first = Counter(self._names).most_common()
        return {name: self.rates(decided, self._names == name) for name, _ in commonest_first}

    def rates(
        self, decided: Ints, rows: Flags | slice = slice(None)
    ) -> model.ByLocation[model.Certified]:
        rates = {}
        image = self.image[rows]
        for location, verdict in zip(LOCATIONS, decided[rows].T, strict=True):
            totals = np.bincount(image[verdict != NO_POSITION])
            hits = np.bincount(image[verdict == CERTIFIED], minlength=len(totals))
            rates[location] = model.Certified(
                certified=hits.sum(),
                total=totals.sum(),
                recall=_share(hits.sum(), totals.sum()),
                interval=interval(hits, totals),
            )
        return model.ByLocation[model.Certified](**rates)


def _guard(
    guard: GuardIdentity, found: Assessment, table: _Objects, config: Config
) -> model.GuardResult:
    alerts = np.array([image.alert for image in found.guard], np.int64)
    combined = np.concatenate([image.combined for image in found.guard])
    return model.GuardResult(
        statement=guard_promise(config),
        false_alert_rate=alerts.mean(),
        false_alerts=alerts.sum(),
        false_alert_interval=interval(alerts, np.ones_like(alerts)),
        alone=table.rates(np.concatenate([image.alone for image in found.guard])),
        combined=table.rates(combined),
        combined_by_class=table.rates_by_class(combined),
        seconds_per_image=np.median([image.seconds for image in found.guard]),
        source=guard.source,
        sha256=guard.sha256,
        network=guard.info.network,
        rule=guard.info.rule,
        runtime=guard.runtime,
    )


def _share(hits: int, total: int) -> float | None:
    return float(hits / total) if total else None


def _recalls(decided: Ints) -> model.ByLocation[model.Fraction | None]:
    shares = map(_share, (decided == CERTIFIED).sum(axis=0), (decided != NO_POSITION).sum(axis=0))
    return model.ByLocation[model.Fraction | None](**dict(zip(LOCATIONS, shares, strict=True)))


def _clean(tally: Tally, objects: Ints, seconds: float) -> model.Clean:
    true, false = np.array(tally.true_boxes), np.array(tally.false_boxes)
    return model.Clean(
        precision=_share(true.sum(), true.sum() + false.sum()),
        recall=_share(true.sum(), objects.sum()),
        ap50=tally.ap50(),
        true_boxes=true.sum(),
        false_boxes=false.sum(),
        precision_interval=interval(true, true + false),
        recall_interval=interval(true, objects),
        seconds_per_image=seconds,
    )


def _data(
    record: RunRecord, match: ClassMatch, classes: list[str] | None, found: Assessment
) -> model.Data:
    dataset = record.dataset
    labelled = dataset.count()
    return model.Data(
        images=len(dataset.samples),
        objects=len(found.image),
        ignored=sum(len(sample.labels) for sample in dataset.samples) - len(found.image),
        background=len(dataset.samples) - len(set(found.image)),
        missing_labels=sum(sample.labels_missing for sample in dataset.samples),
        format=dataset.format,
        source=dataset.source,
        split=dataset.split,
        available_images=record.available_images,
        limit=record.limit,
        classes=classes,
        class_mapping={
            name: record.names[match.labels[name]] if name in match.counted else None
            for name in dataset.classes
            if name in match.counted or labelled[name]
        },
        notes=dataset.notes,
        overlaps=_overlaps(record),
    )


def _overlaps(record: RunRecord) -> list[str]:
    uses = {
        "train or calibrate the guard": set(record.guard.info.seen_images if record.guard else ())
    }
    counts = {
        use: sum(short_hash(key) in seen for key in record.image_hashes)
        for use, seen in uses.items()
    }
    return [
        f"{count} of these images were used to {use}, so the figures flatter it."
        for use, count in counts.items()
        if count
    ]


def _provenance(record: RunRecord, config: Config, found: Assessment) -> model.Provenance:
    identity, samples = record.identity, record.dataset.samples
    return model.Provenance(
        model=record.model,
        preprocessing=identity.preprocessing,
        runtime=identity.runtime,
        device=identity.device,
        precision=identity.precision,
        weights_fully_hashed=identity.complete,
        versions={"patchcert": record.version, **identity.libraries},
        hashes=model.Hashes(
            weights=identity.weights,
            images=digest(record.image_hashes),
            labels=digest([(sample.name, sorted(sample.labels, key=str)) for sample in samples]),
            config=digest(config.model_dump()),
            evidence=found.evidence_hash,
        ),
        date=str(record.finished_at),
    )


def _images(record: RunRecord, found: Assessment, objects: Ints) -> list[model.ImageResult]:
    alerts = [image.alert for image in found.guard]
    return [
        model.ImageResult(
            name=sample.name,
            sha256=sha256,
            width=sample.width,
            height=sample.height,
            objects=count,
            status="labels missing"
            if sample.labels_missing
            else "evaluated"
            if count
            else "background",
            alert=alert,
        )
        for sample, sha256, count, alert in zip_longest(
            record.dataset.samples, record.image_hashes, objects.tolist(), alerts
        )
    ]


def _objects(record: RunRecord, found: Assessment, decided: Ints) -> list[model.ObjectResult]:
    sides = get_args(model.SideName)
    guarded = [
        {"alone": _by_name(alone), "combined": _by_name(combined)}
        for image in found.guard
        for alone, combined in zip(image.alone.tolist(), image.combined.tolist(), strict=True)
    ]
    return [
        model.ObjectResult.model_validate(
            {
                "image": record.dataset.samples[found.image[row]].name,
                "class": found.name[row],
                "box": found.box[row],
                "guard": guarded[row] if guarded else None,
                "found_clean": found.found_clean[row],
                "witnesses": [
                    {
                        "hidden": sides[side],
                        "line": line,
                        "box": box,
                        "score": score,
                        "label": label,
                    }
                    for side, line, box, score, label in found.witnesses[row]
                ],
            }
            | _by_name(verdict_row)
        )
        for row, verdict_row in enumerate(decided.tolist())
    ]


def _by_name(verdicts: list[int]) -> dict[str, bool | None]:
    return {
        at: None if verdict == NO_POSITION else verdict == CERTIFIED
        for at, verdict in zip(LOCATIONS, verdicts, strict=True)
    }
