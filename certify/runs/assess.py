"""From stored passes to what is known about each object."""

import hashlib
from dataclasses import dataclass, field

import numpy as np

from certify.config import Config
from certify.data.classes import ClassMatch
from certify.defense.merge import Defended, admit, merge
from certify.defense.passes import Passes
from certify.defense.views import ViewBoxes
from certify.proof.witnesses import NO_WITNESS, deepest_witnesses, guaranteed_coverage
from certify.runs.evidence import Evidence
from certify.runs.guard.assess import GuardedImage, assess_guard
from certify.runs.metrics import Tally, Truth, is_found
from certify.runs.packing import pack_objectness, pack_passes
from certify.runs.record import RunRecord
from detectors.boxes import Ints
from detectors.detections import Detections

_OBJECTS_AT_ONCE = 64

Witness = tuple[int, int, list[float], float, int]  # side, line, box, score, label


@dataclass
class Assessment:
    """Lists with one entry an object, in the dataset's order, and the clean results."""

    coverages: list[float]  # the config's first, then those for the plot
    plain: Tally
    defended: Tally
    image: list[int] = field(default_factory=list)
    name: list[str] = field(default_factory=list)
    box: list[list[float]] = field(default_factory=list)
    found_clean: list[bool] = field(default_factory=list)
    witnesses: list[list[Witness]] = field(default_factory=list)
    lines: list[Ints] = field(default_factory=list)  # blocks of (objects, coverages, sides)
    seconds: list[tuple[float, float]] = field(default_factory=list)  # an image: whole, views
    guard: list[GuardedImage] = field(default_factory=list)
    evidence_hash: str = ""


def assess(evidence: Evidence, record: RunRecord, config: Config, match: ClassMatch) -> Assessment:
    # No coverage of `prune_threshold` or more can be guaranteed.
    plotted = [tenths / 10 for tenths in range(10) if tenths / 10 < config.defense.prune_threshold]
    result = Assessment([config.threat.min_coverage, *plotted], Tally(match), Tally(match))
    content = hashlib.sha256(record.pipeline.encode())
    for index, (sample, key) in enumerate(
        zip(record.dataset.samples, record.image_hashes, strict=True)
    ):
        passes = evidence.passes(record.pipeline, key)
        content.update(key.encode() + pack_passes(passes))
        truth, output = Truth.of(sample, match), merge(passes.whole, passes.seen, config.defense)
        lines = _add_image(result, index, passes, output, truth, config)
        if record.guard:
            objectness = evidence.objectness(record.guard_key, key)
            content.update(record.guard_key.encode() + pack_objectness(objectness))
            size = sample.width, sample.height
            result.guard.append(
                assess_guard(objectness, record.guard.info.rule, size, output, truth, lines, config)
            )
    result.evidence_hash = content.hexdigest()
    return result


def _add_image(
    result: Assessment, index: int, passes: Passes, output: Defended, truth: Truth, config: Config
) -> Ints:
    """Returns each object's deepest witnessed cuts."""
    defense = config.defense
    result.plain.add(passes.whole.above(defense.base_threshold), passes.whole, truth)
    result.defended.add(
        output, Detections.join([passes.whole, output.take(output.recovered)]), truth
    )
    result.seconds.append((passes.whole_seconds, passes.view_seconds))
    count = len(truth.objects)
    result.image += [index] * count
    result.name += [str(label.name) for label in truth.objects]
    result.box += truth.boxes[:count].tolist()
    admitted = admit(passes.seen, defense)
    lines = np.empty((count, len(result.coverages), 4), np.int64)
    for start in range(0, count, _OBJECTS_AT_ONCE):
        rows = slice(start, min(start + _OBJECTS_AT_ONCE, count))
        objects, labels = truth.boxes[rows], truth.labels[rows]
        coverage = guaranteed_coverage(
            admitted, objects, labels, defense.prune_threshold, defense.match_class
        )
        deepest = [deepest_witnesses(admitted, coverage, least) for least in result.coverages]
        lines[rows] = np.stack([witnesses.lines for witnesses in deepest], axis=1)
        result.witnesses += [_describe(admitted, chosen) for chosen in deepest[0].rows.tolist()]
        result.found_clean += is_found(output, objects, labels, config).tolist()
    result.lines.append(lines)
    return lines[:, 0]


def _describe(admitted: ViewBoxes, rows: list[int]) -> list[Witness]:
    found = admitted.found
    return [
        (
            side,
            int(admitted.lines[row]),
            found.boxes[row].tolist(),
            float(found.scores[row]),
            int(found.labels[row]),
        )
        for side, row in enumerate(rows)
        if row != NO_WITNESS
    ]
