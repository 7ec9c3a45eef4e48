"""Holding a report to a policy. Whatever cannot be judged raises `InputError`, never passes."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from certify.errors import InputError
from certify.proof.threat import LOCATIONS, Location, parse_patch
from certify.report.model import Certified, ObjectResult, Report, read_report
from certify.report.policy import Policy, RequiredThreat
from certify.report.text import percent
from certify.runs.evidence import EVIDENCE_FILE, open_evidence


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


def read_finished(run: Path) -> Report:
    """A report may travel without its evidence, but may not contradict evidence beside it."""
    report = read_report(run)
    if (run / EVIDENCE_FILE).exists():
        with open_evidence(run) as evidence:
            record = evidence.record()
        origin = report.provenance
        if (record.finished_at, record.identity.weights) != (origin.date, origin.hashes.weights):
            raise InputError(f"{run}: the report is not of the run beside it; use `certify report`")
    if fault := next(report.miscounts(), None):
        raise InputError(f"{run}: the report contradicts itself: {fault}")
    return report


def evaluate(report: Report, policy: Policy, baseline: Report | None) -> list[Check]:
    if report.data.limit is not None and not policy.allow_limit:
        raise InputError(
            f"the run was made with --limit {report.data.limit}; the policy needs allow_limit: true"
        )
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
    for name, floors in policy.min_certified_by_class.items():
        if name not in report.by_class:
            raise InputError(f"the run counts no object of the class {name!r}")
        slices += [
            (f"certified {at}, {name}", report.by_class[name][at], floor)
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
    threat = report.config.threat
    weaker = f"the run's threat is weaker than {asker}'s"
    if threat.min_coverage < required.min_coverage:
        raise InputError(
            f"{weaker}: min_coverage {threat.min_coverage:g}, not {required.min_coverage:g}"
        )
    if required.match_class and not report.config.defense.match_class:
        raise InputError(f"{weaker}: it does not match classes")
    if required.patch:
        ran, wanted = parse_patch(threat.patch), parse_patch(required.patch)
        for size in {(image.width, image.height) for image in report.images}:
            if any(
                have < need for have, need in zip(ran.size(*size), wanted.size(*size), strict=True)
            ):
                raise InputError(
                    f"{weaker}: on a {size[0]}x{size[1]} image, the patch {ran} "
                    f"does not contain {wanted}"
                )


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
        patch=was.threat.patch,
        min_coverage=was.threat.min_coverage,
        match_class=was.defense.match_class,
    )
    _check_covers(report, threat, "the baseline")
