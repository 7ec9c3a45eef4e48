"""Holding a report to a policy. Whatever cannot be judged raises `InputError`, never passes."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np

from certify.errors import InputError
from certify.proof.certificate import NO_POSITION
from certify.proof.threat import LOCATIONS, Location, parse_patch
from certify.report.model import REPORT_FILE, Certified, ObjectResult, Report, read_report
from certify.report.policy import Policy, RequiredThreat
from certify.report.seal import is_sealed
from certify.report.text import percent
from certify.runs.evidence import EVIDENCE_FILE, open_evidence
from certify.runs.folder import ATTEMPT_FILE


@dataclass(frozen=True)
class Check:
    name: str
    found: str
    required: str
    passed: bool


@dataclass(frozen=True)
class Loss:
    item: ObjectResult
    locations: list[Location]


def read_finished(run: Path, audit: bool) -> Report:
    """A report may travel without its evidence; with `audit`, any beside it must bear it out."""
    report = read_report(run)
    folder = run if run.is_dir() else run.parent
    if fault := next(report.miscounts(), None):
        raise InputError(f"{run}: the report contradicts itself: {fault}")
    if audit and (folder / ATTEMPT_FILE).exists():
        raise InputError(
            f"{run}: the latest run is unfinished, and this report is of an earlier one"
        )
    if audit and (folder / EVIDENCE_FILE).exists():
        with open_evidence(folder) as evidence:
            untouched = run in (folder, folder / REPORT_FILE) and is_sealed(folder)
            record = evidence.record()
            if record.finished_at == report.provenance.date and untouched:
                return report
            from certify.report.audit import departures  # SciPy is slow to import

            if fault := next(departures(report, evidence, record), None):
                raise InputError(f"{run}: the report contradicts its evidence: {fault}")
    return report


def evaluate(report: Report, policy: Policy, baseline: Report | None) -> list[Check]:
    if report.data.limit is not None and not policy.allow_limit:
        raise InputError(
            f"the run was made with --limit {report.data.limit}; the policy needs allow_limit: true"
        )
    if report.data.uncounted and not policy.allow_subset:
        left_out = ", ".join(report.data.uncounted)
        raise InputError(f"the run does not count {left_out}; the policy needs allow_subset: true")
    _check_covers(report, policy.threat, "the policy")
    if baseline is None:
        if policy.max_drop:
            raise InputError("the policy sets max_drop, which needs --baseline")
        return list(_floors(report, policy))
    _check_comparable(report, baseline)
    return [*_floors(report, policy), *_drops(report, baseline, policy)]


def losses(report: Report, baseline: Report) -> list[Loss]:
    """Objects that the baseline certified and this run does not."""
    before = {(item.image, item.name, item.box): item for item in baseline.objects}
    lost = (
        Loss(
            item,
            [
                at
                for at in LOCATIONS
                if before[item.image, item.name, item.box][at] and not item[at]
            ],
        )
        for item in report.objects
    )
    return [loss for loss in lost if loss.locations]


def _floors(report: Report, policy: Policy) -> Iterator[Check]:
    slices = [
        (f"certified {at}", report.certified[at], floor)
        for at, floor in policy.min_certified.items()
    ]
    for group in policy.min_certified_by_group:
        # Otherwise a run could pass by leaving its weak classes out of the group.
        members = report.config.defense.class_groups.get(group, [])
        if set(members) != set(policy.threat.class_groups.get(group, ())):
            raise InputError(
                f"threat.class_groups must list {group!r} as the run has it: "
                f"{', '.join(members) or 'no classes'}"
            )
    tables = (
        ("class", policy.min_certified_by_class, report.by_class),
        ("group", policy.min_certified_by_group, report.by_group),
    )
    for kind, wanted, table in tables:
        for name, floors in wanted.items():
            if name not in table:
                raise InputError(
                    f"the run counts no object of the {kind} {name!r}; it has "
                    f"{', '.join(table) or 'none'}"
                )
            slices += [
                (f"certified {at}, {name}", table[name][at], floor) for at, floor in floors.items()
            ]
    for patch, floors in policy.min_certified_by_patch.items():
        slices += [
            (f"certified {at} at {patch}", _withstanding(report, patch, at), floor)
            for at, floor in floors.items()
        ]
    if policy.guard:
        if not (guard := report.guard):
            raise InputError("the policy has a guard section, but the run was made without --guard")
        slices += [
            (f"guard alone {at}", guard.alone[at], floor)
            for at, floor in policy.guard.min_alone.items()
        ]
        slices += [
            (f"combined {at}", guard.combined[at], floor)
            for at, floor in policy.guard.min_combined.items()
        ]
        if (most := policy.guard.max_false_alert_rate) is not None:
            cautious = policy.bound == "lower"
            value = guard.false_alert_interval[1] if cautious else guard.false_alert_rate
            counts = f"{guard.false_alerts}/{report.data.images}"
            found = f"{'upper end ' * cautious}{percent(value)} ({counts})"
            yield Check("false alerts", found, f"at most {most * 100:g}%", value <= most)
    for name, rate, floor in slices:
        yield _floor(name, rate.certified, rate.total, rate.interval[0], floor, policy)
    if policy.min_precision is not None:
        clean = report.defended
        boxes = clean.true_boxes + clean.false_boxes
        yield _floor(
            "defended precision",
            clean.true_boxes,
            boxes,
            clean.precision_interval[0],
            policy.min_precision,
            policy,
        )
    if least := policy.min_objects:
        yield Check(
            "objects", str(report.data.objects), f"at least {least}", report.data.objects >= least
        )


def _withstanding(report: Report, patch: str, location: Location) -> Certified:
    """The objects whose largest certified square holds this patch."""
    from certify.report.rates import rate  # SciPy is slow to import

    image = {entry.name: index for index, entry in enumerate(report.images)}
    verdicts = [
        NO_POSITION if (side := item.largest_patch[location]) is None else int(side >= max(size))
        for item, size in zip(report.objects, _patch_sizes(report, patch), strict=True)
    ]
    return rate(np.array(verdicts), np.array([image[item.image] for item in report.objects]))


def _patch_sizes(report: Report, patch: str) -> list[tuple[int, int]]:
    parsed, sizes = (
        parse_patch(patch),
        {image.name: (image.width, image.height) for image in report.images},
    )
    return [parsed.size(sizes[item.image], item.box) for item in report.objects]


def _floor(name: str, hits: int, total: int, low: float, floor: float, policy: Policy) -> Check:
    if not total:
        raise InputError(f"{name}: the run has nothing to count there")
    value, kind = (low, "lower end ") if policy.bound == "lower" else (hits / total, "")
    return Check(
        name,
        f"{kind}{percent(value)} ({hits}/{total})",
        f"at least {floor * 100:g}%",
        value >= floor,
    )


def _drops(report: Report, baseline: Report, policy: Policy) -> Iterator[Check]:
    for location, most in policy.max_drop.items():
        # In fractions, so that a drop of exactly the limit passes.
        before, now = (_exact(side.certified[location], location) for side in (baseline, report))
        found = f"{float(before - now) * 100:.1f} points"
        yield Check(
            f"drop in {location}",
            found,
            f"at most {most * 100:g}",
            before - now <= Fraction(str(most)),
        )


def _exact(rate: Certified, location: Location) -> Fraction:
    if not rate.total:
        raise InputError(f"drop in {location}: the run has nothing to count there")
    return Fraction(rate.certified, rate.total)


def _check_covers(report: Report, required: RequiredThreat, asker: str) -> None:
    if shortfall := next(_shortfalls(report, required), None):
        raise InputError(f"the run's threat is weaker than {asker}'s: {shortfall}")


def _shortfalls(report: Report, required: RequiredThreat) -> Iterator[str]:
    threat, defense = report.config.threat, report.config.defense
    for key, has, needs in (
        ("patches", threat.patches, required.patches),
        ("min_coverage", max(threat.min_coverage, threat.min_iou), required.min_coverage),
        ("min_iou", threat.min_iou, required.min_iou),
    ):
        if has < needs:
            yield f"{key} {has:g}, not {needs:g}"
    if required.match_class or required.class_groups:
        if not defense.match_class:
            yield "it does not match classes"
        for group, names in defense.class_groups.items():
            if not any(set(names) <= set(wider) for wider in required.class_groups.values()):
                yield f"it does not tell apart the classes of the group {group!r}"
    if required.patch:
        sizes = zip(
            _patch_sizes(report, threat.patch), _patch_sizes(report, required.patch), strict=True
        )
        for (width, height), (wanted_width, wanted_height) in sizes:
            if width < wanted_width or height < wanted_height:
                yield f"a patch of {width}x{height} pixels, not {wanted_width}x{wanted_height}"


def _check_comparable(report: Report, baseline: Report) -> None:
    def data(side: Report) -> object:
        hashes = side.provenance.hashes
        return (
            hashes.images,
            hashes.labels,
            sorted((item.image, item.name, item.box) for item in side.objects),
        )

    if data(report) != data(baseline):
        raise InputError("the baseline has other images, labels or counted classes than the run")
    was = baseline.config
    threat = RequiredThreat(
        **was.threat.model_dump(),
        match_class=was.defense.match_class,
        class_groups=was.defense.class_groups,
    )
    _check_covers(report, threat, "the baseline")
