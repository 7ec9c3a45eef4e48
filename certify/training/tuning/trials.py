"""What each pair of admission thresholds costs and certifies, from stored evidence."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from certify.defense.admission import clear_of_cuts, strengths
from certify.defense.kinds import Kinds
from certify.defense.output import can_change_output, output_of
from certify.defense.settings import Defense
from certify.defense.views import ViewBoxes
from certify.errors import InputError
from certify.evaluation.counting import Counted
from certify.evaluation.metrics import Truth, count_boxes
from certify.evaluation.neighbours import fit_their_object
from certify.evidence.record import RunRecord
from certify.evidence.store import Evidence
from certify.proof.certificate import CERTIFIED, NO_POSITION
from certify.proof.certifier import Witnesses, find_witnesses
from certify.proof.threat import patch_sizes
from detectors.boxes import Flags, Floats
from detectors.detections import Detections

# Multiples of 0.005, far coarser than a runtime's rounding. The steps are finest near 1, because
# most of DETR's scores are there.
THRESHOLDS: list[float] = [step / 200 for step in (*range(200, 180, -1), *range(180, 19, -2))]
# How many places further down that list the inner threshold can be than the edge threshold.
_INNER_OFFSETS = (-30, -15, -5, 0, 5, 10, 15, 20, 30, 45)


@dataclass(frozen=True)
class Trial:
    """One defence, and its results on the tuning images.

    Attributes:
        defense: The defence, with its thresholds.
        loss: The clean precision that it loses, in percentage points.
        recall: Certified recall against one patch, by location.
    """

    defense: Defense
    loss: float
    recall: Floats


@dataclass
class _Image:
    whole: Detections
    candidates: ViewBoxes  # the boxes that can change the clean output
    strength: Floats
    clear: Flags
    truth: Truth
    counted: dict[bytes, tuple[int, int]] = field(default_factory=dict)


class Trials:
    """Tries thresholds for one defence. What no threshold changes is worked out only once."""

    def __init__(self, evidence: Evidence, record: RunRecord, defense: Defense) -> None:
        counted, threat = Counted.of(record, record.config, record.classes), record.config.threat
        self._defense, self._kinds = defense, Kinds(defense, record.names)
        self._scored = np.array(counted.match.scored_labels)
        self._images: list[_Image] = []
        witnesses, columns = [], []
        for sample, key in zip(counted.samples, record.image_hashes, strict=True):
            passes, truth = evidence.passes(record.pipeline, key), Truth.of(sample, counted.match)
            whole, seen = passes.whole, passes.seen
            clear, strength = clear_of_cuts(seen), strengths(seen, defense, self._kinds)
            matters = can_change_output(whole, seen, defense, self._kinds)
            self._images.append(
                _Image(whole, seen.take(matters), strength[matters], clear[matters], truth)
            )
            found = find_witnesses(
                seen, truth.object_boxes, truth.object_labels, defense, self._kinds
            ).against(threat)
            witnesses.append(found)
            rows, fits = found.pairs["box"], fit_their_object(found, seen.found, truth, self._kinds)
            columns.append((strength[rows], clear[rows], fits))
        # Every box that is a witness if it is admitted, and what decides its admission.
        self._witnesses = every = Witnesses.join(witnesses)
        self._strength, self._clear, self._fits = map(np.concatenate, zip(*columns, strict=True))
        self._patch_wh = patch_sizes(threat.shape, every.image_wh, every.objects)
        self._plain = self._precision(np.inf, np.inf)
        if not self._plain:
            raise InputError(
                f"{record.dataset.source}: the undefended detector finds no object, so there is "
                "no precision to compare with"
            )

    def within(self, most_loss: float) -> Iterator[Trial]:
        """Lower the thresholds step by step, until they lose more than `most_loss` points."""
        for place, edge in enumerate(THRESHOLDS):
            places = np.unique(np.clip(np.add(place, _INNER_OFFSETS), 0, len(THRESHOLDS) - 1))
            for inner in (THRESHOLDS[other] for other in places):
                if (trial := self.at(inner, edge)).loss <= most_loss:
                    yield trial
                elif inner == THRESHOLDS[places[0]]:
                    return
                else:
                    break

    def at(self, inner: float, edge: float) -> Trial:
        """Return the results with these two thresholds."""
        thresholds = {"inner_threshold": inner, "edge_threshold": edge}
        defense = self._defense.model_copy(update=thresholds)
        loss = 100 * (self._plain - self._precision(inner, edge))
        return Trial(defense, loss, self._recall(self._witnesses.take(self._admitted(defense))))

    def recall(self, trial: Trial, min_coverage: float) -> Floats:
        """Return the certified recall by location, at another coverage."""
        return self._recall(
            self._witnesses.take(self._admitted(trial.defense)).covering(min_coverage)
        )

    def strict_recall(self, trial: Trial, min_coverage: float) -> Floats:
        """The same, without the witnesses that fit a neighbouring object better."""
        own = self._witnesses.take(self._admitted(trial.defense) & self._fits)
        return self._recall(own.covering(min_coverage))

    def _precision(self, inner: float, edge: float) -> float:
        true = false = 0
        for image in self._images:
            admitted = image.strength > np.where(image.clear, inner, edge)
            if (key := admitted.tobytes()) not in image.counted:
                output = output_of(
                    image.whole, image.candidates.take(admitted), self._defense, self._kinds
                )
                image.counted[key] = count_boxes(output, image.truth, self._scored)
            true, false = true + image.counted[key][0], false + image.counted[key][1]
        return true / max(true + false, 1)

    def _admitted(self, defense: Defense) -> Flags:
        thresholds = np.where(self._clear, defense.inner_threshold, defense.edge_threshold)
        return np.asarray(self._strength > thresholds)

    def _recall(self, witnesses: Witnesses) -> Floats:
        decided = witnesses.cover(patches=1).verdicts(self._patch_wh)
        return np.asarray(
            (decided == CERTIFIED).sum(0) / np.maximum((decided != NO_POSITION).sum(0), 1)
        )
