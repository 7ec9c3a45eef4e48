"""What each pair of admission thresholds costs and certifies, from stored evidence."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from certify.data.classes import match_classes
from certify.defense.admission import clear_of_cuts, kept_tight, strengths
from certify.defense.kinds import Kinds
from certify.defense.output import output_of, prune_flags
from certify.defense.views import ViewBoxes
from certify.errors import InputError
from certify.evaluation.metrics import Truth, count_boxes
from certify.evidence.record import RunRecord
from certify.evidence.store import Evidence
from certify.proof.certificate import CERTIFIED, NO_POSITION
from certify.proof.certifier import Witnesses, find_witnesses
from certify.proof.threat import patch_sizes
from detectors.boxes import Flags, Floats
from detectors.detections import Detections

# Multiples of 0.005, far coarser than a runtime's rounding. Finest near 1, where DETR's
# scores crowd.
THRESHOLDS: list[float] = [step / 200 for step in (*range(200, 180, -1), *range(180, 19, -2))]


@dataclass(frozen=True)
class Trial:
    lines: int
    rival_penalty: float
    inner: float
    edge: float
    loss: float  # points of precision
    recall: Floats  # by location


@dataclass
class _Image:
    base: Detections
    candidates: ViewBoxes  # those that can change the clean output
    strength: Floats
    clear: Flags
    truth: Truth
    counted: dict[bytes, tuple[int, int]] = field(default_factory=dict)


class Trials:
    """Works out once what no threshold changes: which boxes are pruned, and which are witnesses."""

    def __init__(self, evidence: Evidence, record: RunRecord, rival_penalty: float) -> None:
        defense, threat = record.config.defense, record.config.threat
        match = match_classes(record.dataset, record.names, record.config.class_map, record.classes)
        self._defense, self._kinds = defense, Kinds(defense, record.names)
        self._penalty = rival_penalty
        self._scored = np.array(match.scored_labels)
        self._images: list[_Image] = []
        witnesses, strength_of, clear_of = [], [], []
        for sample, key in zip(record.dataset.samples, record.image_hashes, strict=True):
            passes, truth = evidence.passes(record.pipeline, key), Truth.of(sample, match)
            base, seen = passes.whole.above(defense.base_threshold), passes.seen
            clear, strength = clear_of_cuts(seen), strengths(seen, rival_penalty, self._kinds)
            matters = ~prune_flags(
                seen.found, base, defense.prune_threshold, self._kinds
            ) | kept_tight(seen, defense)
            self._images.append(
                _Image(base, seen.take(matters), strength[matters], clear[matters], truth)
            )
            found = find_witnesses(
                seen, truth.object_boxes, truth.object_labels, defense, self._kinds
            ).against(threat)
            witnesses.append(found)
            strength_of.append(strength[found.pairs["box"]])
            clear_of.append(clear[found.pairs["box"]])
        # Every box that is a witness if it is admitted, and what decides its admission.
        self._witnesses = every = Witnesses.join(witnesses)
        self._strength, self._clear = np.concatenate(strength_of), np.concatenate(clear_of)
        self._patch_wh = patch_sizes(threat.shape, every.image_wh, every.objects)
        self._plain = self._precision(np.inf, np.inf)
        if not self._plain:
            raise InputError(
                f"{record.dataset.source}: the plain detector finds no object, so "
                "it has no precision to keep"
            )

    def within(self, most_loss: float) -> Iterator[Trial]:
        """Lowers each threshold until it costs more than `most_loss`."""
        for edge in THRESHOLDS:
            for inner in THRESHOLDS:
                loss = 100 * (self._plain - self._precision(inner, edge))
                if loss > most_loss:
                    if inner == THRESHOLDS[0]:
                        return
                    break
                yield Trial(
                    self._defense.lines, self._penalty, inner, edge, loss, self._recall(inner, edge)
                )

    def _precision(self, inner: float, edge: float) -> float:
        true = false = 0
        for image in self._images:
            admitted = image.strength > np.where(image.clear, inner, edge)
            if (key := np.packbits(admitted).tobytes()) not in image.counted:
                output = output_of(
                    image.base, image.candidates.take(admitted), self._defense, self._kinds
                )
                image.counted[key] = count_boxes(output, image.truth, self._scored)
            true, false = true + image.counted[key][0], false + image.counted[key][1]
        return true / max(true + false, 1)

    def _recall(self, inner: float, edge: float) -> Floats:
        admitted = self._strength > np.where(self._clear, inner, edge)
        decided = self._witnesses.take(admitted).cover(patches=1).verdicts(self._patch_wh)
        return np.asarray(
            (decided == CERTIFIED).sum(0) / np.maximum((decided != NO_POSITION).sum(0), 1)
        )
