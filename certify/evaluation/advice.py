"""What other admission thresholds would give, on a sample of the images."""

import math
from collections.abc import Sequence

import numpy as np

from certify.config import Config
from certify.defense.admission import admit
from certify.defense.kinds import Kinds
from certify.defense.output import output_of
from certify.evaluation.counting import Counted
from certify.evaluation.matching import Truth, match_boxes
from certify.evaluation.model import ThresholdTrial
from certify.evaluation.rates import recalls, share
from certify.evidence.record import RunRecord
from certify.evidence.store import Evidence
from certify.proof.certifier import Witnesses, find_witnesses
from certify.proof.threat import patch_sizes
from detectors.detections import Detections

TRIAL_IMAGES = 100
_STEPS = (1, 0, -1, -2)


def try_thresholds(
    evidence: Evidence, record: RunRecord, config: Config, counted: Counted
) -> list[ThresholdTrial]:
    """Move both admission thresholds together, on evenly spaced images, and measure the effect.

    This is a quick sample of the trade-off that `certify tune` searches in full.
    """
    defense, in_scope = config.defense, np.flatnonzero(counted.image_in_scope)
    rows = in_scope[:: math.ceil(len(in_scope) / TRIAL_IMAGES)]
    if defense.views == "none" or not counted.per_image[rows].any():
        return []
    passes = [evidence.passes(record.pipeline, record.image_hashes[row]) for row in rows]
    truths = [Truth.of(counted.samples[row], counted.match) for row in rows]
    kinds, scored = Kinds(defense, record.names), np.array(counted.match.scored_labels)

    def precision(outputs: Sequence[Detections]) -> float | None:
        counts = match_boxes(outputs, truths, scored).counts(len(truths))
        true, false = (int(part.sum()) for part in counts)
        return share(true, true + false)

    plain = precision([image.whole.above(defense.base_threshold) for image in passes])
    trials = []
    thresholds = defense.inner_threshold, defense.edge_threshold
    # Near 1, where DETR's scores are, a small step has a large effect. It is a multiple of 0.005.
    step = min(max(round((1 - max(thresholds)) * 100), 1) / 200, 0.1)
    for steps in _STEPS:
        inner, edge = (round(threshold + steps * step, 6) for threshold in thresholds)
        if min(inner, edge) < record.floors.view or max(inner, edge) > 1:
            continue
        moved = defense.model_copy(update={"inner_threshold": inner, "edge_threshold": edge})
        outputs, found = [], []
        for image, truth in zip(passes, truths, strict=True):
            admitted = admit(image.seen, moved, kinds)
            outputs.append(output_of(image.whole, admitted, moved, kinds))
            found.append(
                find_witnesses(admitted, truth.object_boxes, truth.object_labels, moved, kinds)
            )
        cover = Witnesses.join(found).against(config.threat).cover(config.threat.patches)
        patch_wh = patch_sizes(config.threat.shape, cover.image_wh, cover.objects)
        trials.append(
            ThresholdTrial(
                inner_threshold=inner,
                edge_threshold=edge,
                images=len(rows),
                plain_precision=plain,
                defended_precision=precision(outputs),
                recall=recalls(cover.verdicts(patch_wh)),
            )
        )
    return trials
