"""Measuring a report against each floor and limit of a policy."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import product
from pathlib import Path

from certify.data.classes import same_class
from certify.errors import InputError
from certify.evaluation.model import Certified, GuardResult, ObjectResult, Report
from certify.evaluation.percentages import lower_bound, percent, upper_bound
from certify.garbage import collector_paused
from certify.proof.threat import Location
from certify.review.comparable import counterparts, object_patch_sizes
from certify.review.policy import Bound, Policy, Requirement, Targets
from certify.review.population import Population
from certify.review.remedies import remedy


@dataclass(frozen=True)
class Check:
    """One floor or limit of a policy.

    Attributes:
        name: What is measured, such as `certified far`.
        found: What the run reached.
        required: What the policy requires.
        passed: Whether that is enough.
        requirement: The name of the requirement that it belongs to, if any.
        remedy: What would help, if it is a missed floor of `min_certified`.
    """

    name: str
    found: str
    required: str
    passed: bool
    requirement: str | None = None
    remedy: str = ""

    @property
    def reason(self) -> str:
        """The result, what is required and what would help, in one line."""
        return f"{self.name}: {self.found}; required {self.required}. {self.remedy}".rstrip()


@collector_paused()
def run_checks(
    report: Report, folder: Path, policy: Policy, baseline: Report | None
) -> list[Check]:
    """Return the policy's own checks, and then those of each requirement.

    Raises:
        InputError: The run lacks objects that a floor applies to, or has nothing to count for it.
    """
    everything = Population(report, folder)
    if policy.sets_a_floor:
        everything.check_complete(policy.allow_subset, policy.min_precision is not None)
    checks = [
        *_target_checks(everything, policy, policy.bound, baseline),
        *_class_checks(report, policy),
        *_guard_checks(report, policy),
    ]
    for requirement in policy.requirements:
        population = Population(report, folder, requirement.only)
        checks += _requirement_checks(population, requirement, policy, baseline)
    return checks


def _requirement_checks(
    population: Population, requirement: Requirement, policy: Policy, baseline: Report | None
) -> list[Check]:
    try:
        population.check_complete(policy.allow_subset, requirement.min_precision is not None)
        checks = _target_checks(
            population, requirement, requirement.bound or policy.bound, baseline
        )
        return [replace(check, requirement=requirement.name) for check in checks]
    except InputError as error:
        raise InputError(f"requirement {requirement.name!r}: {error}") from error


def _target_checks(
    population: Population, targets: Targets, bound: Bound, baseline: Report | None
) -> Iterator[Check]:
    objects = population.objects
    for at, floor in targets.min_certified.items():
        check = _certified(f"certified {at}", population.certified(at), floor, bound)
        yield check if check.passed else replace(check, remedy=remedy(population, at, floor))
    for patch, floors in targets.min_certified_by_patch.items():
        sides = list(map(max, object_patch_sizes(population.report, objects, patch)))
        for at, floor in floors.items():
            largest = (item.largest_patch[at] for item in objects)
            verdicts = [
                None if holds is None else holds >= side
                for holds, side in zip(largest, sides, strict=True)
            ]
            yield _certified(f"certified {at} at {patch}", population.rate(verdicts), floor, bound)
    if targets.min_precision is not None:
        clean = population.clean
        boxes, low = clean.true_boxes + clean.false_boxes, clean.precision_interval[0]
        yield _floor(
            "defended precision", clean.true_boxes, boxes, low, targets.min_precision, bound
        )
    if targets.min_recall is not None:
        clean = population.clean
        low = clean.recall_interval[0]
        yield _floor(
            "defended recall", clean.true_boxes, len(objects), low, targets.min_recall, bound
        )
    if targets.max_seconds_per_frame is not None:
        yield _time(population.report, targets.max_seconds_per_frame)
    if targets.min_objects:
        yield _count("objects", population.distinct_objects, targets.min_objects)
    if targets.min_clips:
        yield _count("clips", population.clips, targets.min_clips)
    for at, most in targets.max_drop.items():
        yield _drop(population, baseline, at, most)


def _class_checks(report: Report, policy: Policy) -> Iterator[Check]:
    for group in policy.min_certified_by_group:
        # Otherwise a run could pass by leaving its weak classes out of the group.
        members = report.config.defense.class_groups.get(group, [])
        if set(members) != set(policy.threat.class_groups.get(group, ())):
            raise InputError(
                f"threat.class_groups must list {group!r} as the run has it: "
                f"{', '.join(members) or 'no classes'}"
            )
        for name, member in product(report.data.uncounted, members):
            if same_class(name, member):
                raise InputError(f"the run does not count {name}, which is in the group {group!r}")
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
                yield _certified(f"certified {at}, {name}", table[name][at], floor, policy.bound)


def _guard_checks(report: Report, policy: Policy) -> Iterator[Check]:
    if not policy.guard:
        return
    if not (guard := report.guard):
        raise InputError("the policy has a guard section, but the run was made without --guard")
    for at, floor in policy.guard.min_alone.items():
        yield _certified(f"guard alone {at}", guard.alone[at], floor, policy.bound)
    for at, floor in policy.guard.min_combined.items():
        yield _certified(f"combined {at}", guard.combined[at], floor, policy.bound)
    if (most := policy.guard.max_false_alert_rate) is not None:
        yield _false_alerts(guard, report.data.images, most, policy.bound)


def _false_alerts(guard: GuardResult, images: int, most: float, bound: Bound) -> Check:
    value, shown = guard.false_alert_rate, percent(guard.false_alert_rate)
    if bound == "lower":
        value = guard.false_alert_interval[1]
        shown = f"upper end {upper_bound(value)}"
    found = f"{shown} ({guard.false_alerts}/{images})"
    return Check("false alerts", found, f"at most {most * 100:g}%", value <= most)


def _certified(name: str, rate: Certified, floor: float, bound: Bound) -> Check:
    return _floor(name, rate.certified, rate.total, rate.interval[0], floor, bound)


def _floor(name: str, hits: int, total: int, low: float, floor: float, bound: Bound) -> Check:
    if not total:
        raise InputError(f"{name}: the run has nothing to count there")
    value = low if bound == "lower" else hits / total
    found = f"{percent(hits / total)} ({hits}/{total}), lower end {lower_bound(low)}"
    required = f"{'lower end ' * (bound == 'lower')}at least {floor * 100:g}%"
    return Check(name, found, required, value >= floor)


def _count(name: str, count: int, least: int) -> Check:
    return Check(name, str(count), f"at least {least}", count >= least)


def _time(report: Report, most: float) -> Check:
    seconds = report.seconds_per_frame
    found = f"{seconds:.3g} s on {report.provenance.device}"
    return Check("time per frame", found, f"at most {most:g} s", seconds <= most)


def _drop(population: Population, baseline: Report | None, at: Location, most: float) -> Check:
    if baseline is None:
        raise InputError("the policy sets max_drop, which needs --baseline")

    def recall(objects: list[ObjectResult]) -> Fraction:
        """As a fraction, so that a drop of exactly the limit passes."""
        if not (verdicts := [bool(item[at]) for item in objects if item[at] is not None]):
            raise InputError(f"drop in {at}: the run has nothing to count there")
        return Fraction(sum(verdicts), len(verdicts))

    drop = recall(counterparts(population.objects, baseline)) - recall(population.objects)
    found, required = (
        f"{float(drop) * 100:.1f} points",
        f"at most {most * 100:g} point{'s' * (most != 0.01)}",
    )
    return Check(f"drop in {at}", found, required, drop <= Fraction(str(most)))
