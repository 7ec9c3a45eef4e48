"""Measuring a report against each floor and limit of a policy."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from certify.errors import InputError
from certify.evaluation.model import Certified, GuardResult, Report
from certify.proof.certificate import NO_POSITION
from certify.proof.threat import Location
from certify.report.text import percent
from certify.review.comparable import object_patch_sizes
from certify.review.policy import Policy

Slice = tuple[str, Certified, float]  # its name, its result and its floor


@dataclass(frozen=True)
class Check:
    """One floor or limit: what the run reached, what the policy requires, and the outcome."""

    name: str
    found: str
    required: str
    passed: bool

    @property
    def reason(self) -> str:
        """The result and the requirement in one line."""
        return f"{self.name}: {self.found}; required {self.required}"


def floor_checks(report: Report, policy: Policy) -> Iterator[Check]:
    """Yield every check that needs no baseline.

    Raises:
        InputError: The run has nothing to count for one of the floors.
    """
    if policy.guard and policy.guard.max_false_alert_rate is not None:
        yield _false_alerts(report, policy.guard.max_false_alert_rate, policy)
    for name, rate, floor in (*_slices(report, policy), *_guard_slices(report, policy)):
        yield _floor(name, rate.certified, rate.total, rate.interval[0], floor, policy)
    if policy.min_precision is not None:
        true, low = report.defended.true_boxes, report.defended.precision_interval[0]
        boxes = true + report.defended.false_boxes
        yield _floor("defended precision", true, boxes, low, policy.min_precision, policy)
    if least := policy.min_objects:
        objects = sum({image.sha256: image.objects for image in report.images}.values())
        yield Check("objects", str(objects), f"at least {least}", objects >= least)


def _slices(report: Report, policy: Policy) -> Iterator[Slice]:
    for at, floor in policy.min_certified.items():
        yield f"certified {at}", report.certified[at], floor
    for group in policy.min_certified_by_group:
        # Otherwise a run could pass by leaving its weak classes out of the group.
        members = report.config.defense.class_groups.get(group, [])
        if set(members) != set(policy.threat.class_groups.get(group, ())):
            raise InputError(
                f"threat.class_groups must list {group!r} as the run has it: "
                f"{', '.join(members) or 'no classes'}"
            )
    for kind, wanted, table in (
        ("class", policy.min_certified_by_class, report.by_class),
        ("group", policy.min_certified_by_group, report.by_group),
    ):
        for name, floors in wanted.items():
            if name not in table:
                raise InputError(
                    f"the run counts no object of the {kind} {name!r}; it has "
                    f"{', '.join(table) or 'none'}"
                )
            for at, floor in floors.items():
                yield f"certified {at}, {name}", table[name][at], floor
    for patch, floors in policy.min_certified_by_patch.items():
        for at, floor in floors.items():
            yield f"certified {at} at {patch}", _withstanding(report, patch, at), floor


def _guard_slices(report: Report, policy: Policy) -> Iterator[Slice]:
    if policy.guard:
        guard = _guard_of(report)
        for at, floor in policy.guard.min_alone.items():
            yield f"guard alone {at}", guard.alone[at], floor
        for at, floor in policy.guard.min_combined.items():
            yield f"combined {at}", guard.combined[at], floor


def _false_alerts(report: Report, most: float, policy: Policy) -> Check:
    guard, cautious = _guard_of(report), policy.bound == "lower"
    value = guard.false_alert_interval[1] if cautious else guard.false_alert_rate
    found = f"{'upper end ' * cautious}{percent(value)} ({guard.false_alerts}/{report.data.images})"
    return Check("false alerts", found, f"at most {most * 100:g}%", value <= most)


def _guard_of(report: Report) -> GuardResult:
    if not report.guard:
        raise InputError("the policy has a guard section, but the run was made without --guard")
    return report.guard


def _withstanding(report: Report, patch: str, location: Location) -> Certified:
    """The objects whose largest certified square holds this patch."""
    from certify.evaluation.rates import rate  # SciPy is slow to import

    image = {entry.name: index for index, entry in enumerate(report.images)}
    verdicts = [
        NO_POSITION if (side := item.largest_patch[location]) is None else int(side >= max(size))
        for item, size in zip(report.objects, object_patch_sizes(report, patch), strict=True)
    ]
    return rate(np.array(verdicts), np.array([image[item.image] for item in report.objects]))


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


def drop_checks(report: Report, baseline: Report, policy: Policy) -> Iterator[Check]:
    """Yield a check for each location in `max_drop`."""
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
