"""Checking the figures on pages of format 1, which were written without a checksum.

The layout of those pages can no longer change, so this module describes it once and for all.
"""

import html
import re
import statistics
from collections.abc import Callable, Iterator

from certify.evaluation.attack_model import Attack
from certify.evaluation.claim import misstated_facts
from certify.evaluation.model import ByLocation, Certified, Clean, Interval, Report
from certify.proof.threat import LOCATIONS, Location
from certify.report.text import printable

Line = tuple[str, list[float]]  # the words that a row or sentence starts with, and its numbers

_NUMBER = re.compile(r"\d[\d,]*(?:\.\d+)?(?<!,)")
_CLASSES_IN_MARKDOWN = 100
_CAUSES = {
    "Missed even when clean": "missed_clean",
    "Small enough for the patch to cover": "covered_by_patch",
    "No witness in any view": "no_witness",
    "No witness for some positions": "some_sides",
}
_SIDES = {"to the left": "left", "to the right": "right", "above": "top", "below": "bottom"}


def wrong_figures(page: str, suffix: str, report: Report, attack: Attack | None) -> Iterator[str]:
    """Yield the name of each figure that the page lacks or states wrongly.

    Args:
        page: The content of report.html or report.md.
        suffix: `.html` or `.md`.
        report: The report as it was stored.
        attack: The attack on that report, if there is one.
    """
    lines, own = _markdown(page, report) if suffix == ".md" else _html(page, report)
    for start, numbers in (*own, *_common_lines(report), *_attack_lines(lines, report, attack)):
        if not any(_states(line, _spaced(printable(start)), numbers) for line in lines):
            yield f"the figures of {start!r}"
    claim = next((line for line in lines if "labelled objects" in line), "")
    if misstated_facts(claim, _spaced(printable(report.claim.statement))):
        yield "the claim"


def _states(line: str, start: str, numbers: list[float]) -> bool:
    if not line.startswith(start):
        return False
    stated = _NUMBER.findall(line.removeprefix(start))
    return len(stated) == len(numbers) and all(map(_rounds_to, numbers, stated))


def _rounds_to(number: float, text: str) -> bool:
    if (text == "0.1" and 0 < number < 0.1) or (text == "99.9" and 99.9 < number < 100):
        return True  # only none was shown as 0%, and only all as 100%
    decimals = len(text.partition(".")[2])
    return abs(float(text.replace(",", "")) - number) <= 0.5001 * 10.0**-decimals


def _spaced(text: str) -> str:
    return " ".join(text.replace("\u2060", "").split())


def _markdown(page: str, report: Report) -> tuple[list[str], list[Line]]:
    """Return the page's lines as plain text, and the lines that only this kind of page has."""
    plain = re.sub(r"\\(.)|\|", lambda found: found[1] or " ", page)
    lines = [(at, _rate(report.certified[at]) + _median_patch(report, at)) for at in LOCATIONS]
    classes = list(report.by_class.items())[:_CLASSES_IN_MARKDOWN]
    groups = [(f"{name} (group)", rates) for name, rates in report.by_group.items()]
    expected = [
        *lines,
        *((name, _rates(rates)) for name, rates in classes + groups),
        ("The defence takes", _cost(report) + _accounting(report)),
    ]
    return [_spaced(html.unescape(line)) for line in plain.splitlines()], expected


def _html(page: str, report: Report) -> tuple[list[str], list[Line]]:
    """Return the page's rows and paragraphs as plain text, and the lines that only it has."""
    with_bar_positions = re.sub(r'<[ib] style="([^"]*)">', r" \1 ", page)
    blocks = re.split(r"</?(?:tr|p)\b[^>]*>", with_bar_positions)
    tables = [report.by_class, report.by_group, report.by_size]
    tables += [report.guard.combined_by_class] if report.guard else []
    failures = [report.failures[at] for at in LOCATIONS]
    left_out = report.data.available_images - report.data.images
    expected = [
        *((at, _bar(report.certified[at]) + _rate(report.certified[at])) for at in LOCATIONS),
        *((name, _rates(rates)) for table in tables for name, rates in table.items()),
        *((cause, [getattr(f, key) for f in failures]) for cause, key in _CAUSES.items()),
        *((where, [dict(f)["sides"][key] for f in failures]) for where, key in _SIDES.items()),
        ("The defence takes", _cost(report)),
        ("Median side", [side for at in LOCATIONS for side in _median_patch(report, at)]),
        (
            "Images:",
            _accounting(report) + [left_out, report.data.available_images] * (left_out > 0),
        ),
    ]
    return [_spaced(html.unescape(re.sub("<[^>]*>", " ", block))) for block in blocks], expected


def _common_lines(report: Report) -> Iterator[Line]:
    def of_both(measure: Callable[[Clean], list[float]]) -> list[float]:
        return measure(report.plain) + measure(report.defended)

    objects = report.data.objects
    yield (
        "precision",
        of_both(
            lambda c: _figure(c.true_boxes, c.true_boxes + c.false_boxes, c.precision_interval)
        ),
    )
    yield "recall", of_both(lambda c: _figure(c.true_boxes, objects, c.recall_interval))
    yield "AP50", of_both(lambda c: [100 * c.ap50])
    yield "time an image", of_both(lambda c: [1000 * c.seconds_per_image])
    if guard := report.guard:
        for at in LOCATIONS:
            yield at, _rate(guard.alone[at]) + _rate(guard.combined[at])
        alerts = _figure(guard.false_alerts, report.data.images, guard.false_alert_interval)
        yield "False alerts:", [*alerts[:3], 95, *alerts[3:], 1000 * guard.seconds_per_image]


def _attack_lines(lines: list[str], report: Report, attack: Attack | None) -> Iterator[Line]:
    # An attack that was killed has results, but did not get as far as writing the pages.
    if not attack or not any("objects attacked" in line for line in lines):
        return
    totals = attack.attacked, attack.plain_hidden, attack.defended_hidden, attack.certified_broken
    yield "Of", list(totals)
    for at, campaign in attack.by_location.items():
        outcomes = [
            (t.certified, not t.defended_hidden, not t.plain_hidden, not t.unalerted)
            for t in campaign.trials
        ]
        counts = list(map(sum, zip(*outcomes, strict=True)))[: 4 if report.guard else 3]
        yield at, [n for hits in counts for n in (100 * hits / len(outcomes), hits, len(outcomes))]


def _figure(hits: int, total: int, interval: Interval) -> list[float]:
    if not total:
        return [0, 0]
    return [100 * hits / total, hits, total, 100 * interval[0], 100 * interval[1]]


def _rate(rate: Certified) -> list[float]:
    return _figure(rate.certified, rate.total, rate.interval)


def _bar(rate: Certified) -> list[float]:
    low, high = rate.interval
    return [] if rate.recall is None else [100 * low, 100 - 100 * high, 100 * rate.recall]


def _rates(rates: ByLocation[Certified]) -> list[float]:
    return [number for at in LOCATIONS for number in _rate(rates[at])]


def _median_patch(report: Report, location: Location) -> list[float]:
    sides = [side for item in report.objects if (side := item.largest_patch[location])]
    return [statistics.median_low(sides)] if sides else []


def _cost(report: Report) -> list[float]:
    plain, defended = report.plain, report.defended
    times = defended.seconds_per_image / max(plain.seconds_per_image, 1e-9)
    if plain.precision is None or defended.precision is None:
        return [times]
    return [times, 100 * abs(plain.precision - defended.precision)]


def _accounting(report: Report) -> list[float]:
    data = report.data
    return [data.images, data.background, data.missing_labels, data.objects, data.ignored]
