"""Checking a report against its evidence."""

import contextlib
import math
import os
import random
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import product
from typing import Any, get_args

import numpy as np

from certify.data.classes import match_classes
from certify.defense.passes import view_passes
from certify.defense.views import ViewBoxes, Views
from certify.errors import InputError
from certify.proof.check import Case
from certify.proof.check_guard import GuardCheck
from certify.proof.threat import LOCATIONS, parse_patch
from certify.report.derive import derive
from certify.report.model import ObjectResult, Report, SideName, Witness
from certify.runs.collect import load_pixels
from certify.runs.evidence import Evidence
from certify.runs.record import RunRecord
from detectors import load
from detectors.errors import blaming

_SIDES: tuple[SideName, ...] = get_args(SideName)


class Verifier:
    """Each check yields one line for each fault that it finds."""

    def __init__(self, report: Report, evidence: Evidence) -> None:
        self._report, self._evidence = report, evidence
        self._record: RunRecord = evidence.record()
        samples = self._record.dataset.samples
        self._images = {
            s.name: (s, key) for s, key in zip(samples, self._record.image_hashes, strict=True)
        }
        self._patch = parse_patch(report.config.threat.patch)

    def faults(self) -> Iterator[str]:
        report, record = self._report, self._record
        try:
            expected = derive(self._evidence, record, report.config, report.data.classes)
        except InputError as error:
            yield str(error)
            return
        yield from self._certificate_faults()
        yield from report.miscounts()
        # Labels, intervals, clean figures and provenance must also be what the evidence gives.
        if report != expected:
            yield from _differences(report.model_dump(), expected.model_dump(), "report")

    def rerun_faults(self, objects: list[ObjectResult], model: str | None) -> Iterator[str]:
        record = self._record
        precision: Any = record.identity.precision if record.identity.complete else "fp32"
        elsewhere = model or not os.path.isdir(record.working_folder)
        with contextlib.chdir("." if elsewhere else record.working_folder):
            detector = load(model or record.model, precision)
        if (detector.identity.weights, detector.names) != (record.identity.weights, record.names):
            yield f"{model or record.model}: these are not the weights that were certified"
            return
        for item in objects:
            sample, key = self._images[item.image]
            sides = np.array([_SIDES.index(witness.hidden) for witness in item.witnesses])
            views = Views(
                sample.width, sample.height, sides, np.array([w.line for w in item.witnesses])
            )
            pixels, case = load_pixels(sample, key), self._case(item)
            with blaming(f"{record.model} on {sample.path}"):
                seen = view_passes(detector, pixels, views, self._report.config.defense)
            for witness in item.witnesses:
                if not any(
                    case.is_witness(witness.hidden, witness.line, *row)
                    for row in _rows(seen, witness)
                ):
                    yield f"{item.described()}: the model now gives no {witness.hidden} witness"

    def sample(self, count: int) -> list[ObjectResult]:
        """Other objects each time, so that a forger cannot know which will be run again."""
        witnessed = [item for item in self._report.objects if item.witnesses]
        return random.sample(witnessed, min(count, len(witnessed)))

    def _certificate_faults(self) -> Iterator[str]:
        by_image = defaultdict(list)
        for item in self._report.objects:
            by_image[item.image].append(item)
        for name, items in by_image.items():
            if name not in self._images:
                yield f"{name}: the run has no such image"
                continue
            seen = self._evidence.passes(self._record.pipeline, self._images[name][1]).seen
            for item in items:
                yield from (
                    f"{item.described()}: {fault}" for fault in self._object_faults(item, seen)
                )

    def _object_faults(self, item: ObjectResult, seen: ViewBoxes) -> Iterator[str]:
        case = self._case(item)
        for witness in item.witnesses:
            row = (list(witness.box), witness.score, witness.label)
            if row not in _rows(seen, witness):
                yield f"its {witness.hidden} witness is not in the evidence"
            elif not case.is_witness(witness.hidden, witness.line, *row):
                yield f"its {witness.hidden} witness guarantees nothing"
        unsafe = case.unwitnessed((witness.hidden, witness.line) for witness in item.witnesses)
        for location, verdict in case.verdicts(partial(case.reaches, unsafe)).items():
            if (stated := getattr(item, location)) != verdict:
                yield f"{location} is {stated}, but its witnesses give {verdict}"
        if item.guard and self._record.guard:
            objectness = self._evidence.objectness(
                self._record.guard_key, self._images[item.image][1]
            )
            check = GuardCheck(case, objectness, self._record.guard.info.rule)
            claims = {
                "alone": (item.guard.alone, case.unwitnessed([])),
                "combined": (item.guard.combined, unsafe),
            }
            for (kind, (verdicts, left)), location in product(claims.items(), LOCATIONS):
                if verdicts[location] and check.exposes(location, left):
                    yield f"guard {kind} {location} is True, but a patch can silence the alert"

    def _case(self, item: ObjectResult) -> Case:
        sample, config = self._images[item.image][0], self._report.config
        size = sample.width, sample.height
        label = self._labels.get(item.name, -1)
        return Case(
            item.box,
            label,
            size,
            self._patch.size(*size),
            config.defense,
            config.threat.min_coverage,
        )

    @cached_property
    def _labels(self) -> dict[str, int]:
        record, report = self._record, self._report
        return match_classes(
            record.dataset, record.names, report.config.class_map, report.data.classes
        ).labels


def _rows(seen: ViewBoxes, witness: Witness) -> list[tuple[list[float], float, int]]:
    """The boxes of the witness's view."""
    found = seen.found.take(
        (seen.sides == _SIDES.index(witness.hidden)) & (seen.lines == witness.line)
    )
    return list(
        zip(found.boxes.tolist(), found.scores.tolist(), found.labels.tolist(), strict=True)
    )


def _differences(stated: Any, derived: Any, where: str) -> Iterator[str]:
    if stated == derived:
        return
    if isinstance(stated, dict) and isinstance(derived, dict) and stated.keys() == derived.keys():
        for key in stated:
            yield from _differences(stated[key], derived[key], f"{where}.{key}")
    elif isinstance(stated, list | tuple) and isinstance(derived, list | tuple):
        if len(stated) != len(derived):
            yield f"{where} has {len(stated)} entries, but the evidence gives {len(derived)}"
            return
        for index, pair in enumerate(zip(stated, derived, strict=True)):
            yield from _differences(*pair, f"{where}[{index}]")
    # Another machine's SciPy may round an interval otherwise.
    elif not (
        isinstance(stated, float) and isinstance(derived, float) and math.isclose(stated, derived)
    ):
        yield f"{where} is {str(stated)[:60]}, but the evidence gives {str(derived)[:60]}"
