"""Why objects are not certified."""

from typing import get_args

import numpy as np

from certify.evaluation.model import ByLocation, Failures, SideName
from certify.proof.certificate import NOT_CERTIFIED, common, location_bounds, unwitnessed_positions
from certify.proof.threat import LOCATIONS
from detectors.boxes import Boxes, Flags, Ints


def explain_failures(
    verdicts: Ints, found_clean: Flags, cuts: Ints, objects: Boxes, image_wh: Ints, patch_wh: Ints
) -> ByLocation[Failures]:
    coverable = (objects[:, 2:] - objects[:, :2] <= patch_wh).all(axis=1)
    unwitnessed = (cuts == np.hstack([np.zeros_like(image_wh), image_wh])).all(axis=1)
    over, near, everywhere = location_bounds(objects, image_wh, patch_wh)
    centred = np.tile((over[:, :2] + over[:, 2:]) // 2, 2)
    gap = unwitnessed_positions(cuts, patch_wh)
    rings = {
        "far": (near, everywhere),
        "close": (over, near),
        "over": (centred, over),
        "anywhere": (centred, everywhere),
    }
    explained = {}
    for column, location in enumerate(LOCATIONS):
        left = verdicts[:, column] == NOT_CERTIFIED
        counts = {}
        for cause, applies in (
            ("missed_clean", ~found_clean),
            ("covered_by_patch", coverable & (location in ("over", "anywhere"))),
            ("no_witness", unwitnessed),
        ):
            counts[cause] = int((left & applies).sum())
            left &= ~applies
        inner, outer = rings[location]
        unsafe = common(gap, outer)
        beyond = np.hstack([unsafe[:, :2] < inner[:, :2], unsafe[:, 2:] > inner[:, 2:]])
        sides = dict(zip(get_args(SideName), beyond[left].sum(axis=0).tolist(), strict=True))
        explained[location] = Failures(**counts, some_sides=int(left.sum()), sides=sides)
    return ByLocation[Failures](**explained)
