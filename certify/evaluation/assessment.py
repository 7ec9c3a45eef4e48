"""From stored passes to what is known about each object."""

import hashlib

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
from certify.proof.certifier import find_witnesses
from certify.proof.cover import Cover
from detectors.boxes import Ints
from detectors.detections import Detections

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
        self._covers: list[list[Cover]] = [[] for _ in range(1 + len(self.plotted))]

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
        self.cover, *self.cover_by_coverage = map(Cover.join, self._covers)

    def _add_clean(self, passes: Passes, output: Defended, truth: Truth) -> None:
        whole, recovered = passes.whole, output.take(output.recovered)
        self.plain.add(output.base, whole, truth)
        self.defended.add(output, Detections.join([whole, recovered]), truth)
        self.seconds.append((passes.whole_seconds, passes.view_seconds))
        self.name += [str(label.name) for label in truth.objects]
        self.found_clean += is_found(output, truth, self._config.threat, self.kinds).tolist()

    def _add_witnesses(self, admitted: ViewBoxes, truth: Truth) -> Ints:
        """Returns each object's deepest witnessed cuts."""
        defense, threat = self._config.defense, self._config.threat
        found = find_witnesses(
            admitted, truth.object_boxes, truth.object_labels, defense, self.kinds
        )
        own = found.against(threat)
        levels = [own, *map(found.covering, self.plotted)]
        for covers, witnesses in zip(self._covers, levels, strict=True):
            covers.append(witnesses.cover(threat.patches))
        self.witnesses += [_describe(admitted, rows) for rows in own.needed(threat.patches)]
        return self._covers[0][-1].cuts


def _describe(admitted: ViewBoxes, rows: list[int]) -> list[Witness]:
    found = admitted.found
    return [
        (
            admitted.rects[row].tolist(),
            found.boxes[row].tolist(),
            float(found.scores[row]),
            int(found.labels[row]),
        )
        for row in rows
    ]
