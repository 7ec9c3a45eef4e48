"""The objects that a set of floors applies to: a whole report, or a requirement's part of it."""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np

from certify.data.classes import match_classes
from certify.data.scope import ObjectTable, classes_in
from certify.data.selectors import Selector, parse_scope
from certify.errors import InputError
from certify.evaluation.model import Certified, Clean, ObjectResult, Report
from certify.evidence.store import EVIDENCE_FILE, open_evidence
from certify.proof.certificate import NO_POSITION
from certify.proof.threat import Location
from certify.review.finished_run import stored_record
from detectors.boxes import Flags, Ints


class Population:
    """The objects of a report that satisfy some selectors. Each figure is worked out on demand.

    Args:
        report: The run's report.
        folder: The run's folder, for the few questions that only the evidence can answer.
        only: The selectors. Without any, the population is every object of the report.
    """

    def __init__(self, report: Report, folder: Path, only: Sequence[str] = ()) -> None:
        self.report, self._folder, self._scope = report, folder, parse_scope(only)

    def check_complete(self, allow_subset: bool, for_precision: bool) -> None:
        """Raise `InputError` if the run left out objects that belong to this population.

        Args:
            allow_subset: Accept the loss of whole classes that no selector here names. It never
                accepts a run that is narrowed by size or by an attribute.
            for_precision: Also require the classes without objects, which can have false boxes.
        """
        run_scope = parse_scope(self.report.config.scope)
        if allow_subset and not self._scope:
            run_scope = tuple(selector for selector in run_scope if selector.key != "class")
        if set(run_scope) - set(self._scope) and self._may_reach_outside(run_scope):
            raise InputError(
                f"the run counts only objects with {', '.join(map(str, run_scope))}, but the "
                "floors apply to others too. Run `certify report RUN` without --only (and without "
                "a `scope` in the config), or state this scope in a requirement's `only`"
            )
        data = self.report.data
        wanted = classes_in(self._scope, list(data.class_mapping)) if data.uncounted else set()
        left_out = [name for name in data.uncounted if name in wanted]
        if for_precision:
            left_out += self._empty_classes_left_out()
        asked_by_name = any(s.key == "class" and s.operator == "=" for s in self._scope)
        if left_out and (asked_by_name or not allow_subset):
            remedy = (
                "" if asked_by_name else "; to accept that, the policy needs allow_subset: true"
            )
            raise InputError(f"the run does not count {', '.join(left_out)}{remedy}")

    @cached_property
    def objects(self) -> list[ObjectResult]:
        """The objects, in the report's order. Raises `InputError` if there are none."""
        return list(compress(self.report.objects, self._chosen.tolist()))

    def lacking(self) -> dict[str, int]:
        """Count the objects that a selector leaves out because they lack its attribute."""
        return self.report.object_table().lacking(self._scope)

    @property
    def distinct_objects(self) -> int:
        """The number of objects, where identical copies of an image count once."""
        original = {image.sha256: image.name for image in reversed(self.report.images)}
        names = set(original.values())
        return sum(item.image in names for item in self.objects)

    @property
    def clips(self) -> int:
        """The number of clips that hold these objects. Clips that share an image count once."""
        in_clip = {image.name for image in self.report.images if image.clip is not None}
        if not in_clip:
            raise InputError(
                "min_clips: the data names no clips. Give --metadata with a clip column to "
                "`certify report`, or use min_objects for still images"
            )
        return len(set(self._samples[[item.image in in_clip for item in self.objects]].tolist()))

    def certified(self, location: Location) -> Certified:
        """Return the certified recall at a location."""
        if not self._scope:
            return self.report.certified[location]
        return self.rate([item[location] for item in self.objects])

    def rate(self, verdicts: Sequence[bool | None]) -> Certified:
        """Return the share of true verdicts, given one for each object, and its interval."""
        from certify.evaluation.rates import rate  # SciPy is slow to import

        coded = [NO_POSITION if verdict is None else verdict for verdict in verdicts]
        return rate(np.array(coded, np.int64), self._samples)

    @cached_property
    def clean(self) -> Clean:
        """The defended detector's results without a patch, as `report --only` would give them."""
        report = self.report
        if set(self._scope) == set(parse_scope(report.config.scope)) or not self._scope:
            return report.defended
        if not (self._folder / EVIDENCE_FILE).exists():
            raise InputError("min_precision and min_recall within a scope need the run's evidence")
        from certify.evaluation.derive import derive  # SciPy is slow to import

        config = report.config.model_copy(update={"scope": list(map(str, self._scope))})
        with open_evidence(self._folder) as evidence:
            return derive(evidence, evidence.record(), config, report.data.classes).defended

    @cached_property
    def _chosen(self) -> Flags:
        return self.report.object_table().require(self._scope)

    @cached_property
    def _samples(self) -> Ints:
        return self.report.object_samples()[self._chosen]

    def _empty_classes_left_out(self) -> list[str]:
        data, class_map = self.report.data, self.report.config.class_map
        narrowed = data.classes is not None or None in class_map.values()
        if not narrowed or not (record := stored_record(self._folder)):
            return []
        match = match_classes(record.dataset, record.names, class_map, data.classes)
        wanted = classes_in(self._scope, record.dataset.classes)
        return sorted((wanted & {*match.labels, *match.waived}) - data.class_mapping.keys())

    def _may_reach_outside(self, run_scope: Sequence[Selector]) -> bool:
        """Only the evidence has the labels that the report left out."""
        if not (record := stored_record(self._folder)):
            return True
        table, classes = ObjectTable.of(record.dataset), record.dataset.classes
        # An image or a class without objects can still have false boxes.
        return bool(
            (table.require(self._scope) & ~table.select(run_scope)).any()
            or (table.select_images(self._scope) & ~table.select_images(run_scope)).any()
            or classes_in(self._scope, classes) - classes_in(run_scope, classes)
        )
