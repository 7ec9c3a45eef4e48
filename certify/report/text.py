"""Wording and number formats that all outputs share."""

import re
import statistics
from collections.abc import Callable
from typing import NamedTuple

from certify.evaluation.attack_model import Attack, Trial
from certify.evaluation.model import (
    Cause,
    Certified,
    Clean,
    GuardResult,
    ObjectResult,
    Report,
    SideName,
)
from certify.evaluation.percentages import lower_bound, upper_bound
from certify.evaluation.percentages import percent as percent
from certify.proof.threat import LOCATIONS, Location

WHERE: dict[Location, str] = {
    "far": "more than a tenth of the image from the object",
    "close": "beside the object",
    "over": "on the object",
    "anywhere": "at any position",
}
CAUSES: dict[Cause, str] = {
    "missed_clean": "not detected, even without a patch",
    "covered_by_patch": "small enough for the patch to cover",
    "no_witness": "no witness in any view",
    "some_sides": "no witness for some positions",
}
SIDES: dict[SideName, str] = {"left": "left", "right": "right", "top": "above", "bottom": "below"}
# Control codes drive terminals and are illegal in XML; direction overrides disguise a name.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class Figure(NamedTuple):
    """A table's cell: a value, and the counts and the interval that go with it."""

    share: str
    counts: str = ""
    interval: str = ""

    def __str__(self) -> str:
        details = ", ".join(filter(None, self[1:]))
        return f"{self.share} ({details})" if details else self.share


def printable(text: object) -> str:
    """Return the text with its control characters written as escapes."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def counted(number: int, noun: str) -> str:
    """Return `1 frame` or `2 frames`."""
    return f"{number} {noun}{'s' * (number != 1)}"


def unsafe_sides(item: ObjectResult) -> str:
    """Name the sides of an object on which some patch positions have no witness."""
    return ", ".join(SIDES[side] for side in item.unsafe_sides)


def cause(item: ObjectResult) -> str:
    """Say why an object is not certified at every position."""
    if item.cause in (None, "certified"):
        return item.cause or ""
    return CAUSES[item.cause] + (f" ({unsafe_sides(item)})" if item.unsafe_sides else "")


def coverage_headline(report: Report) -> str:
    """Say how the result for any patch position depends on what a box must cover."""
    overlap, quarter, half = (percent(at.anywhere.recall) for at in report.at_coverage.values())
    return (
        f"If any overlap is enough, {overlap} of the objects are certified at every patch "
        f"position. If the box must cover more than 25% of the object, the result is {quarter}. "
        f"For more than 50%, it is {half}."
    )


def figure(hits: int, total: int, interval: tuple[float, float]) -> Figure:
    """Format a share, with its interval rounded outward."""
    if not total:
        return Figure("n/a", "0/0")
    return Figure(
        percent(hits / total),
        f"{hits}/{total}",
        f"{lower_bound(interval[0])[:-1]} to {upper_bound(interval[1])}",
    )


def certified_figure(rate: Certified) -> Figure:
    """Format a certified recall."""
    return figure(rate.certified, rate.total, rate.interval)


def threat(report: Report) -> str:
    """Name the threat in a heading, such as `patch 1%`."""
    stated = report.config.threat
    return f"{'two patches of' if stated.patches == 2 else 'patch'} {stated.patch}"


def typical_patch(report: Report, location: Location) -> str:
    """Return the median of the largest patches, over the objects that have one."""
    sides = [side for item in report.objects if (side := item.largest_patch[location])]
    return f"{statistics.median_low(sides)} px" if sides else "n/a"


def certified_rows(report: Report) -> dict[Location, Figure]:
    """Format the certified recall at each location."""
    return {location: certified_figure(report.certified[location]) for location in LOCATIONS}


def guard_rows(guard: GuardResult) -> dict[str, tuple[Figure, Figure]]:
    """Format each location's figures for the guard alone and combined with masking."""
    return {
        at: (certified_figure(guard.alone[at]), certified_figure(guard.combined[at]))
        for at in LOCATIONS
    }


def false_alerts(guard: GuardResult, images: int) -> str:
    """Say how often the guard alerts on clean images, and how long it takes."""
    share, counts, interval = figure(guard.false_alerts, images, guard.false_alert_interval)
    return (
        f"False alerts: {share} of clean images ({counts}, 95% interval {interval}). "
        f"The guard adds {guard.seconds_per_image * 1000:,.0f} ms per image."
    )


def attack_table(report: Report, attack: Attack) -> tuple[list[str], list[list[str]]]:
    """Return the headers, and a row per attacked location. Shares are of the attacked objects."""
    columns: dict[str, Callable[[Trial], bool]] = {
        "certified": lambda trial: trial.certified,
        "still detected, defended": lambda trial: not trial.defended_hidden,
        "still detected, undefended": lambda trial: not trial.plain_hidden,
    }
    if report.guard:
        columns["detected or alerted"] = lambda trial: not trial.unalerted
    rows = []
    for location in LOCATIONS:
        if (campaign := attack.by_location.get(location)) and (objects := campaign.by_object()):
            # An object survives only if it survives every trial.
            total = len(objects)
            counts = (
                sum(all(map(holds, trials)) for trials in objects) for holds in columns.values()
            )
            rows.append(
                [location, *(f"{percent(count / total)} ({count}/{total})" for count in counts)]
            )
    return ["patch location", *columns], rows


def attack_verdict(attack: Attack) -> str:
    """Sum up an attack."""
    broken = f"Certified objects that were hidden: {attack.certified_broken}."
    return (
        f"Objects attacked: {attack.attacked}. Hidden from the undefended detector: "
        f"{attack.plain_hidden}. Hidden from the defended detector: {attack.defended_hidden}. "
        f"{broken if attack.certified_broken else 'No certified object was hidden.'} "
        "A stronger attack may hide more."
    )


def clean_rows(report: Report) -> dict[str, tuple[Figure, Figure]]:
    """Format each measure on clean images, for the undefended and the defended detector."""

    def measures(clean: Clean) -> dict[str, Figure]:
        return {
            "precision": figure(
                clean.true_boxes, clean.true_boxes + clean.false_boxes, clean.precision_interval
            ),
            "recall": figure(clean.true_boxes, report.data.objects, clean.recall_interval),
            "AP50": Figure(percent(clean.ap50)),
            "AP50:95": Figure(percent(clean.ap50_95)),
            "time per image": Figure(f"{clean.seconds_per_image * 1000:,.0f} ms"),
        }

    plain, defended = measures(report.plain), measures(report.defended)
    return {name: (plain[name], defended[name]) for name in plain}


def precision_cost(report: Report) -> float | None:
    """Return the precision that the defence loses, in percentage points."""
    plain, defended = report.plain.precision, report.defended.precision
    return None if plain is None or defended is None else 100 * (plain - defended)


def cost(report: Report) -> str:
    """Say what the defence costs in time and precision."""
    times = report.defended.seconds_per_image / max(report.plain.seconds_per_image, 1e-9)
    sentence = f"The defence takes {times:.0f} times as long as the undefended detector"
    if (points := precision_cost(report)) is None:
        return sentence + "."
    verb = "costs" if points >= 0 else "gains"
    return f"{sentence}, and {verb} {abs(points):.1f} points of precision."


def accounting(report: Report) -> str:
    """Say how many images and objects were counted, and why the others were not."""
    data = report.data
    images = [f"{data.background} with no counted object"]
    if data.missing_labels:
        images.append(f"{data.missing_labels} without a label file")
    if outside := sum(image.status == "out of scope" for image in report.images):
        images.append(f"{outside} out of scope")
    ignored = f"{data.ignored} ignored"
    if report.config.scope:
        lacking = "".join(f"; {count} have no {key}" for key, count in data.lacking.items())
        ignored += f" ({data.out_of_scope} are out of scope{lacking})"
    return (
        f"Images: {data.images} ({', '.join(images)}). Objects: {data.objects} counted, {ignored}."
    )


def resampling(report: Report) -> str:
    """Say what the intervals treat as independent."""
    data, linked = report.data, []
    if data.clips:
        linked.append("the frames of one clip")
    if (data.distinct_images or data.images) < data.images:
        linked.append("identical images")
    if not linked:
        return "The 95% intervals come from resampling whole images."
    return (
        f"The 95% intervals come from resampling whole {'clips' if data.clips else 'images'}. "
        f"Because {' and '.join(linked)} are not independent, the {data.images} images count as "
        f"{counted(data.samples or data.images, 'sample')}."
    )


def mapping(report: Report) -> str:
    """Say which model class each class of the data is matched with."""
    pairs = report.data.class_mapping.items()
    same = sum(name == target for name, target in pairs)
    others = [f"{name} -> {target}" for name, target in pairs if target not in (name, None)]
    matched = "; ".join([f"{same} match the model's by name"] * bool(same) + others)
    uncounted = ", ".join(report.data.uncounted)
    return f"Classes: {matched}." + (f" Not counted: {uncounted}." if uncounted else "")
