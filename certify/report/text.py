"""Wording and number formats that all outputs share."""

import re
import statistics
from collections.abc import Callable
from typing import NamedTuple

from certify.evaluation.attack_model import Attack, Trial
from certify.evaluation.model import Certified, Clean, GuardResult, Report
from certify.evaluation.percentages import lower_bound, upper_bound
from certify.evaluation.percentages import percent as percent
from certify.proof.threat import LOCATIONS, Location

WHERE: dict[Location, str] = {
    "far": "more than a tenth of the image from the object",
    "close": "beside the object",
    "over": "on the object",
    "anywhere": "at any position",
}
# Control codes drive terminals and are illegal in XML; direction overrides disguise a name.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class Figure(NamedTuple):
    share: str
    counts: str = ""
    interval: str = ""


def printable(text: object) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def figure(hits: int, total: int, interval: tuple[float, float]) -> Figure:
    if not total:
        return Figure("n/a", "0/0")
    return Figure(
        percent(hits / total),
        f"{hits}/{total}",
        f"{lower_bound(interval[0])[:-1]} to {upper_bound(interval[1])}",
    )


def certified_figure(rate: Certified) -> Figure:
    return figure(rate.certified, rate.total, rate.interval)


def threat(report: Report) -> str:
    stated = report.config.threat
    return f"{'two patches of' if stated.patches == 2 else 'patch'} {stated.patch}"


def typical_patch(report: Report, location: Location) -> str:
    """The median of the largest patches, over the objects that are certified against any."""
    sides = [side for item in report.objects if (side := item.largest_patch[location])]
    return f"{statistics.median_low(sides)} px" if sides else "n/a"


def certified_rows(report: Report) -> dict[Location, Figure]:
    return {location: certified_figure(report.certified[location]) for location in LOCATIONS}


def guard_rows(guard: GuardResult) -> dict[str, tuple[Figure, Figure]]:
    return {
        at: (certified_figure(guard.alone[at]), certified_figure(guard.combined[at]))
        for at in LOCATIONS
    }


def false_alerts(guard: GuardResult, images: int) -> str:
    share, counts, interval = figure(guard.false_alerts, images, guard.false_alert_interval)
    return (
        f"False alerts: {share} of clean images ({counts}, 95% interval {interval}). "
        f"The guard adds {guard.seconds_per_image * 1000:,.0f} ms an image."
    )


def attack_table(report: Report, attack: Attack) -> tuple[list[str], list[list[str]]]:
    """Headers, then a row for each attacked location. Shares are of the attacked objects."""
    columns: dict[str, Callable[[Trial], bool]] = {
        "certified": lambda trial: trial.certified,
        "survive, defended": lambda trial: not trial.defended_hidden,
        "survive, plain": lambda trial: not trial.plain_hidden,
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
    return (
        f"Of {attack.attacked} objects attacked, {attack.plain_hidden} were hidden from the plain "
        f"detector and {attack.defended_hidden} from the defended one; {attack.certified_broken} "
        "against a certificate. A stronger attack may hide more."
    )


def clean_rows(report: Report) -> dict[str, tuple[Figure, Figure]]:
    """Each clean measure, for the plain and the defended detector."""

    def measures(clean: Clean) -> dict[str, Figure]:
        return {
            "precision": figure(
                clean.true_boxes, clean.true_boxes + clean.false_boxes, clean.precision_interval
            ),
            "recall": figure(clean.true_boxes, report.data.objects, clean.recall_interval),
            "AP50": Figure(percent(clean.ap50)),
            "time an image": Figure(f"{clean.seconds_per_image * 1000:,.0f} ms"),
        }

    plain, defended = measures(report.plain), measures(report.defended)
    return {name: (plain[name], defended[name]) for name in plain}


def precision_cost(report: Report) -> float | None:
    """In points."""
    plain, defended = report.plain.precision, report.defended.precision
    return None if plain is None or defended is None else 100 * (plain - defended)


def cost(report: Report) -> str:
    times = report.defended.seconds_per_image / max(report.plain.seconds_per_image, 1e-9)
    sentence = f"The defence takes {times:.0f} times as long as the whole-image pass"
    if (points := precision_cost(report)) is None:
        return sentence + "."
    verb = "costs" if points >= 0 else "gains"
    return f"{sentence}, and {verb} {abs(points):.1f} points of precision."


def accounting(report: Report) -> str:
    data = report.data
    return (
        f"Images: {data.images} ({data.background} background, of which {data.missing_labels} "
        f"without a label file). Objects: {data.objects} counted, {data.ignored} ignored."
    )


def mapping(report: Report) -> str:
    pairs = report.data.class_mapping.items()
    same = sum(name == target for name, target in pairs)
    others = [f"{name} -> {target or '(not counted)'}" for name, target in pairs if name != target]
    return (
        "Classes: " + "; ".join([f"{same} with the model's own name"] * bool(same) + others) + "."
    )
