"""From stored passes to what is known about each object."""

import hashlib
from typing import Any, NamedTuple

import numpy as np

from certify.config import Config
from certify.defense.kinds import Kinds
from certify.defense.output import Defended, output_of
from certify.defense.passes import Passes
from certify.defense.views import ViewBoxes
from certify.evaluation.counting import Counted
from certify.evaluation.guard_assessment import GuardedImage, assess_guard
from certify.evaluation.metrics import Tally, Truth, is_found
from certify.evaluation.neighbours import fit_their_object
from certify.evidence.byte_layout import pack_objectness, pack_passes
from certify.evidence.record import RunRecord
from certify.evidence.store import Evidence
from certify.proof.certifier import Witnesses, find_witnesses
from certify.proof.cover import Cover
from certify.proof.margins import admit_as_witnesses, certificate_margins
from certify.proof.threat import patch_sizes
from detectors.boxes import Flags, Floats
from detectors.detections import Detections

HEADLINE_COVERAGES = (0.0, 0.25, 0.5)
_IMAGES_AT_ONCE = 100  # spreads NumPy's cost per call, and bounds the memory for witnesses


class _Assessed(NamedTuple):
    admitted: ViewBoxes
    surplus: Floats  # how far each admitted box is above its threshold
    witnesses: Witnesses
    fits: Flags  # for each of the witnesses' pairs: whether the box fits no neighbour better


class Assessment:
    """The clean results and the witnesses of a run, under one config.

    Attributes:
        plain, defended: The clean results of the two detectors.
        seconds: For each image, the time of the whole-image pass and of the views.
        guard: For each image, the guard's verdicts. It is empty if the run has no guard.
        found_clean: For each object, whether the defended detector finds it without a patch.
        witnesses: For each object, the fields of the few witnesses that prove its verdicts.
        margins: For each object and location, its certificate's score margin, or NaN without one.
        cover: What the witnesses hide, for the promise that the config's threat asks for.
        unshared: The same without the witnesses that fit a neighbouring object better.
        by_coverage: The same for each of `plotted` and `HEADLINE_COVERAGES`.
        evidence_hash: A hash of all the evidence that was read.
    """

    def __init__(
        self, evidence: Evidence, record: RunRecord, config: Config, counted: Counted
    ) -> None:
        self._evidence, self._record, self._config = evidence, record, config
        self.kinds = Kinds(config.defense, record.names)
        # No coverage of `prune_threshold` or more can be guaranteed.
        self.plotted = [n / 10 for n in range(10) if n / 10 < config.defense.prune_threshold]
        self.plain, self.defended = Tally(counted.match), Tally(counted.match)
        self.seconds: list[tuple[float, float]] = []
        self.guard: list[GuardedImage] = []
        self.found_clean: list[bool] = []
        self.witnesses: list[list[dict[str, Any]]] = []
        self.margins: list[list[float]] = []
        self._content = hashlib.sha256(record.pipeline.encode())

        coverages, patches = sorted({*self.plotted, *HEADLINE_COVERAGES}), config.threat.patches
        images, covers = list(zip(counted.samples, record.image_hashes, strict=True)), []
        for start in range(0, len(images), _IMAGES_AT_ONCE):
            block = [
                self._assess_image(key, Truth.of(sample, counted.match))
                for sample, key in images[start : start + _IMAGES_AT_ONCE]
            ]
            found = Witnesses.join([image.witnesses for image in block])
            own = found.against(config.threat)
            fits = np.concatenate([image.fits for image in block])
            unshared = found.take(fits).against(config.threat)
            parts = own, unshared, *map(found.covering, coverages)
            covers.append([part.cover(patches) for part in parts])
            sources = (image.admitted for image in block for _ in image.witnesses.objects)
            self.witnesses += map(_describe, sources, own.needed(patches))
            self.margins += self._margins(own, block).tolist()
        self.cover, self.unshared, *others = map(Cover.join, zip(*covers, strict=True))
        self.by_coverage = dict(zip(coverages, others, strict=True))
        self.evidence_hash = self._content.hexdigest()

    def _margins(self, own: Witnesses, block: list[_Assessed]) -> Floats:
        surplus = [image.surplus for image in block]
        # A pair's `box` is a row of its own image.
        starts = np.cumsum([0, *map(len, surplus[:-1])])
        first_box = np.repeat(starts, [len(image.witnesses.objects) for image in block])
        rows, threat = first_box[own.pairs["object"]] + own.pairs["box"], self._config.threat
        patch_wh = patch_sizes(threat.shape, own.image_wh, own.objects)
        return certificate_margins(own, np.concatenate(surplus)[rows], patch_wh, threat.patches)

    def _assess_image(self, key: str, truth: Truth) -> _Assessed:
        record, defense, threat = self._record, self._config.defense, self._config.threat
        passes = self._evidence.passes(record.pipeline, key)
        self._content.update(key.encode() + pack_passes(passes))
        admitted, surplus = admit_as_witnesses(passes.seen, defense, threat, self.kinds)
        output = output_of(passes.whole, admitted, defense, self.kinds)
        self._add_clean(passes, output, truth)
        found = find_witnesses(
            admitted, truth.object_boxes, truth.object_labels, defense, self.kinds
        )
        if record.guard:
            objectness = self._evidence.objectness(record.guard_key, key)
            self._content.update(record.guard_key.encode() + pack_objectness(objectness))
            rule, size = record.guard.info.rule, (admitted.views.width, admitted.views.height)
            cuts = found.against(threat).cover(1).cuts
            self.guard.append(
                assess_guard(objectness, rule, size, output, truth, cuts, threat, self.kinds)
            )
        fits = fit_their_object(found, admitted.found, truth, self.kinds)
        return _Assessed(admitted, surplus, found, fits)

    def _add_clean(self, passes: Passes, output: Defended, truth: Truth) -> None:
        base, recovered = output.take(~output.recovered), output.take(output.recovered)
        self.plain.add(output.base, passes.whole, truth)
        self.defended.add(output, Detections.join([base, output.unused, recovered]), truth)
        self.seconds.append((passes.whole_seconds, passes.view_seconds))
        self.found_clean += is_found(output, truth, self._config.threat, self.kinds).tolist()


def _describe(admitted: ViewBoxes, rows: list[int]) -> list[dict[str, Any]]:
    found = admitted.found
    return [
        {
            "view": admitted.rects[row].tolist(),
            "box": found.boxes[row].tolist(),
            "score": found.scores.item(row),
            "label": found.labels.item(row),
        }
        for row in rows
    ]
