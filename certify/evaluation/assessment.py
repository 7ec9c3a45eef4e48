"""From stored passes to what is known about each object."""

import hashlib
from collections.abc import Iterator

import numpy as np

from certify.config import Config
from certify.data.classes import ClassMatch
from certify.defense.admission import admit
from certify.defense.kinds import Kinds
from certify.defense.output import Defended, merge
from certify.defense.passes import Passes
from certify.defense.views import ViewBoxes
from certify.evaluation.guard_assessment import GuardedImage, assess_guard
from certify.evaluation.metrics import Tally, Truth, is_found
from certify.evidence.byte_layout import pack_objectness, pack_passes
from certify.evidence.record import RunRecord
from certify.evidence.store import Evidence
from certify.proof.cover import Cover
from certify.proof.witnesses import deepest_witnesses, guarantees, smallest_views
from detectors.boxes import Boxes, Flags, Ints
from detectors.detections import Detections

_OBJECTS_AT_ONCE = 16

Witness = tuple[list[int], list[float], float, int]  # view, box, score, label


class Assessment:
    """The clean results, and lists with one entry an object, in the dataset's order."""

    def __init__(
        self, evidence: Evidence, record: RunRecord, config: Config, match: ClassMatch
    ) -> None:
        self._config, self.kinds = config, Kinds(config.defense, record.names)
        # No coverage of `prune_threshold` or more can be guaranteed.
        self.plotted = [n / 10 for n in range(10) if n / 10 < config.defense.prune_threshold]
        self.plain, self.defended = Tally(match), Tally(match)
        self.seconds: list[tuple[float, float]] = []  # an image: whole, views
        self.guard: list[GuardedImage] = []
        self.name: list[str] = []
        self.found_clean: list[bool] = []
        self.witnesses: list[list[Witness]] = []
        # One list for the threat's own promise, then one for each plotted coverage.
        self._cuts: list[list[Ints]] = [[] for _ in range(1 + len(self.plotted))]
        self._views: list[list[Ints]] = [[] for _ in self._cuts]

        content, boxes = hashlib.sha256(record.pipeline.encode()), []
        for sample, key in zip(record.dataset.samples, record.image_hashes, strict=True):
            passes, truth = evidence.passes(record.pipeline, key), Truth.of(sample, match)
            content.update(key.encode() + pack_passes(passes))
            output = merge(passes.whole, passes.seen, config.defense, self.kinds)
            self._add_clean(passes, output, truth)
            cuts = self._add_witnesses(admit(passes.seen, config.defense, self.kinds), truth)
            boxes.append(truth.object_boxes)
            if record.guard:
                objectness = evidence.objectness(record.guard_key, key)
                content.update(record.guard_key.encode() + pack_objectness(objectness))
                rule, size = record.guard.info.rule, (sample.width, sample.height)
                self.guard.append(
                    assess_guard(
                        objectness, rule, size, output, truth, cuts, config.threat, self.kinds
                    )
                )
        self.evidence_hash = content.hexdigest()
        self.image: Ints = np.repeat(np.arange(len(boxes)), list(map(len, boxes)))
        objects = np.concatenate(boxes)
        image_wh = np.array([(s.width, s.height) for s in record.dataset.samples])[self.image]
        self.cover, *self.cover_by_coverage = (
            Cover(
                objects,
                image_wh,
                np.concatenate(cuts),
                views if config.threat.patches == 2 else None,
            )
            for cuts, views in zip(self._cuts, self._views, strict=True)
        )

    def _add_clean(self, passes: Passes, output: Defended, truth: Truth) -> None:
        whole, recovered = passes.whole, output.take(output.recovered)
        self.plain.add(output.base, whole, truth)
        self.defended.add(output, Detections.join([whole, recovered]), truth)
        self.seconds.append((passes.whole_seconds, passes.view_seconds))
        self.name += [str(label.name) for label in truth.objects]
        self.found_clean += is_found(output, truth, self._config.threat, self.kinds).tolist()

    def _add_witnesses(self, admitted: ViewBoxes, truth: Truth) -> Ints:
        """Returns each object's deepest witnessed cuts."""
        own = [np.empty((0, 4), np.int64)]
        for start in range(0, len(truth.objects), _OBJECTS_AT_ONCE):
            block = slice(start, start + _OBJECTS_AT_ONCE)
            levels = self._witnessed(
                admitted, truth.object_boxes[block], truth.object_labels[block]
            )
            for level, witnessed in enumerate(levels):
                deepest, cuts = deepest_witnesses(admitted, witnessed)
                self._cuts[level].append(cuts)
                needed = deepest.tolist()
                if self._config.threat.patches == 2:
                    needed = [smallest_views(admitted, row).tolist() for row in witnessed]
                    self._views[level] += [admitted.rects[rows] for rows in needed]
                if level == 0:
                    own.append(cuts)
                    self.witnesses += [_describe(admitted, rows) for rows in needed]
        return np.concatenate(own)

    def _witnessed(self, admitted: ViewBoxes, objects: Boxes, labels: Ints) -> Iterator[Flags]:
        defense, threat = self._config.defense, self._config.threat
        coverage = guarantees(admitted, objects, labels, defense, self.kinds, tight=False)
        if threat.min_iou:
            yield (
                guarantees(admitted, objects, labels, defense, self.kinds, tight=True)
                > threat.min_iou
            )
        else:
            yield coverage > threat.min_coverage
        yield from (coverage > least for least in self.plotted)


def _describe(admitted: ViewBoxes, rows: list[int]) -> list[Witness]:
    found = admitted.found
    return [
        (
            admitted.rects[row].tolist(),
            found.boxes[row].tolist(),
            float(found.scores[row]),
            int(found.labels[row]),
        )
        for row in dict.fromkeys(rows)
        if row >= 0
    ]
