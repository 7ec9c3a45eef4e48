"""Checking each object's certificate with the independent checker, against the stored boxes."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import product

import numpy as np

from certify.defense.kinds import Kinds
from certify.defense.views import ViewBoxes
from certify.evaluation.counting import Counted
from certify.evaluation.model import ObjectResult, Report
from certify.evidence.record import RunRecord
from certify.evidence.store import Evidence
from certify.proof.check import Case, Found
from certify.proof.check_guard import GuardCheck
from certify.proof.threat import LOCATIONS


class BoxesByView(dict[tuple[int, ...], list[Found]]):
    """One image's boxes in the checker's form, by the rectangle of their view."""

    def __init__(self, seen: ViewBoxes) -> None:
        self._seen, self._rects = seen, seen.views.rects.tolist()

    def __missing__(self, view: tuple[int, ...]) -> list[Found]:
        seen, found = self._seen, self._seen.found
        if list(view) not in self._rects:
            return []
        rows = np.flatnonzero(seen.view == self._rects.index(list(view)))
        added = [0.0] * len(rows) if seen.adjustments is None else seen.adjustments[rows].tolist()
        columns = (column[rows].tolist() for column in (found.boxes, found.scores, found.labels))
        return self.setdefault(view, list(zip(*columns, added, strict=True)))


class CertificateCheck:
    """Derives the verdicts of a report's objects again, from the witnesses that it lists."""

    def __init__(self, report: Report, evidence: Evidence, record: RunRecord) -> None:
        self._report, self._evidence, self._record = report, evidence, record
        self._images, self._patch = record.images_by_name(), report.config.threat.shape

    def faults(self) -> Iterator[str]:
        """Yield one line for each witness or verdict that does not hold."""
        by_image = defaultdict(list)
        for item in self._report.objects:
            by_image[item.image].append(item)
        for name, items in by_image.items():
            if name not in self._images:
                yield f"{name}: the run has no such image"
                continue
            passes = self._evidence.passes(self._record.pipeline, self._images[name][1])
            boxes = BoxesByView(passes.seen)
            for item in items:
                for fault in self._object_faults(item, boxes):
                    yield f"{item.described()}: {fault}"

    def case(self, item: ObjectResult) -> Case:
        """Describe one of the report's objects to the checker."""
        sample, config = self._images[item.image][0], self._report.config
        size = sample.width, sample.height
        labels = self._finding_labels.get(item.name, set())
        return Case(
            item.box, labels, size, self._patch.size(size, item.box), config.defense, config.threat
        )

    def _object_faults(self, item: ObjectResult, boxes: BoxesByView) -> Iterator[str]:
        case = self.case(item)
        for witness in item.witnesses:
            rows, stated_box = (
                boxes[witness.view],
                (list(witness.box), witness.score, witness.label),
            )
            if not (same := [row for row in rows if row[:3] == stated_box]):
                yield f"its witness in {witness.view} is not in the evidence"
            elif not any(case.is_witness(witness.view, row, rows) for row in same):
                yield f"its witness in {witness.view} guarantees nothing"
        views = [witness.view for witness in item.witnesses]
        for location, verdict in case.masking_verdicts(views).items():
            if (stated := getattr(item, location)) != verdict:
                yield f"{location} is {stated}, but its witnesses give {verdict}"
        largest = {at: item.largest_patch[at] for at in LOCATIONS}
        for side in filter(None, set(largest.values())):
            holds = replace(case, patch_size=(side, side)).masking_verdicts(views)
            if any(largest[at] == side and not holds[at] for at in LOCATIONS):
                yield f"its witnesses do not certify a largest patch of {side} px"
        if item.guard and self._record.guard:
            objectness = self._evidence.objectness(
                self._record.guard_key, self._images[item.image][1]
            )
            check = GuardCheck(case, objectness, self._record.guard.info.rule)
            claims = {
                "alone": (item.guard.alone, case.unwitnessed([])),
                "combined": (item.guard.combined, case.unwitnessed(views)),
            }
            for (kind, (verdicts, left)), location in product(claims.items(), LOCATIONS):
                if verdicts[location] and check.exposes(location, left):
                    yield f"guard {kind} {location} is True, but a patch can silence the alert"

    @cached_property
    def _finding_labels(self) -> dict[str, set[int]]:
        """For each class of the data, the labels of the boxes that count as finding it."""
        record, config = self._record, self._report.config
        match = Counted.of(record, config, self._report.data.classes).match
        everything = [range(len(record.names))]
        groups = (
            Kinds(config.defense, record.names).groups.values()
            if config.defense.match_class
            else everything
        )
        return {
            name: {label}.union(*(g for g in groups if label in g))
            for name, label in match.labels.items()
        }
