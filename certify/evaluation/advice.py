"""What would help: a smaller patch, larger objects, or other admission thresholds."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np

from certify.config import Config
from certify.evaluation.assessment import Assessment
from certify.evaluation.counting import Counted
from certify.evaluation.model import ByLocation, Reach, ThresholdTrial
from certify.evaluation.rates import recalls
from certify.evidence.record import RunRecord
from certify.evidence.store import Evidence
from certify.proof.certificate import CERTIFIED, NO_POSITION
from certify.proof.cover import Cover
from certify.proof.threat import patch_sizes
from detectors.boxes import Floats, Ints

FLOORS = (25, 50, 75, 90)  # percent
FEWEST_OBJECTS = 10  # a height that fewer objects reach says too little
TRIAL_IMAGES = 100
_SHIFTS = (0.1, 0, -0.1, -0.2)


def reach_of_floors(cover: Cover, verdicts: Ints, largest: Ints) -> dict[str, ByLocation[Reach]]:
    """For each of `FLOORS`, find the largest patch and the least height at which it is met.

    Args:
        cover: The objects and the sizes of their images.
        verdicts: Each object's verdicts under the report's own patch, by location.
        largest: The side of the largest patch that each object is certified against, by location.
    """
    heights = np.floor((cover.objects[:, 3] - cover.objects[:, 1]).round(8))
    image_areas = cover.image_wh.prod(axis=1)

    def reach(floor: Fraction, verdicts: Ints, sides: Ints) -> Reach:
        known, exposed = sides != NO_POSITION, verdicts != NO_POSITION
        side = _reached_by(sides[known].astype(float), floor)
        return Reach(
            largest_patch=None if side is None else int(side),
            largest_share=_reached_by(sides[known] ** 2 / image_areas[known], floor),
            least_height=_least_height(heights[exposed], verdicts[exposed], floor),
        )

    return {
        f"{floor}%": ByLocation[Reach].of(
            reach(Fraction(floor, 100), *columns)
            for columns in zip(verdicts.T, largest.T, strict=True)
        )
        for floor in FLOORS
    }


def _reached_by(sizes: Floats, floor: Fraction) -> float | None:
    """The largest size above 0 that this share of the objects reaches."""
    size = np.sort(sizes)[-math.ceil(floor * len(sizes))] if len(sizes) else 0
    return float(size) or None


def _least_height(heights: Floats, verdicts: Ints, floor: Fraction) -> int | None:
    distinct, group = np.unique(heights, return_inverse=True)
    hits, totals = (
        np.bincount(group, counts, len(distinct))[::-1].cumsum()[::-1]
        for counts in (verdicts == CERTIFIED, None)
    )
    met = (hits * floor.denominator >= totals * floor.numerator) & (totals >= FEWEST_OBJECTS)
    return int(distinct[met][0]) if met.any() else None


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
