"""What other admission thresholds would give, on a sample of the images."""

import math
from dataclasses import replace

import numpy as np

from certify.config import Config
from certify.evaluation.assessment import Assessment
from certify.evaluation.counting import Counted
from certify.evaluation.model import ThresholdTrial
from certify.evaluation.rates import recalls
from certify.evidence.record import RunRecord
from certify.evidence.store import Evidence
from certify.proof.threat import patch_sizes

TRIAL_IMAGES = 100
_SHIFTS = (0.1, 0, -0.1, -0.2)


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
    hashes = [record.image_hashes[row] for row in rows]
    record = record.model_copy(update={"image_hashes": hashes, "guard": None})
    samples = [counted.samples[row] for row in rows]
    counted = replace(counted, samples=samples, image_in_scope=counted.image_in_scope[rows])
    trials = []
    for shift in _SHIFTS:
        inner, edge = (
            round(t + shift, 6) for t in (defense.inner_threshold, defense.edge_threshold)
        )
        if min(inner, edge) < record.floors.view or max(inner, edge) > 1:
            continue
        moved = defense.model_copy(update={"inner_threshold": inner, "edge_threshold": edge})
        found = Assessment(evidence, record, config.model_copy(update={"defense": moved}), counted)
        cover = found.cover
        patch_wh = patch_sizes(config.threat.shape, cover.image_wh, cover.objects)
        trials.append(
            ThresholdTrial(
                inner_threshold=inner,
                edge_threshold=edge,
                images=len(rows),
                plain_precision=found.plain.precision,
                defended_precision=found.defended.precision,
                recall=recalls(cover.verdicts(patch_wh)),
            )
        )
    return trials
