"""How far the witnesses' scores may fall before a certificate is lost.

An object's witnesses are ranked by how far each is above its threshold. A certificate's margin is
that of the last witness in the shortest leading part of this ranking that still proves it.
"""

from bisect import bisect_left
from functools import partial

import numpy as np

from certify.defense.admission import admit_with_surplus, tight_surplus
from certify.defense.kinds import Kinds
from certify.defense.settings import Defense
from certify.defense.views import ViewBoxes
from certify.proof.certificate import CERTIFIED, verdicts
from certify.proof.certifier import INWARD, Witnesses
from certify.proof.pairs import pair_verdicts
from certify.proof.threat import LOCATIONS, Threat
from detectors.boxes import Floats, Ints


def admit_as_witnesses(
    seen: ViewBoxes, defense: Defense, threat: Threat, kinds: Kinds
) -> tuple[ViewBoxes, Floats]:
    """Return the admitted boxes, and how far each is above every threshold that a witness needs."""
    admitted, surplus = admit_with_surplus(seen, defense, kinds)
    if threat.min_iou:
        surplus = np.minimum(surplus, tight_surplus(admitted, defense))
    return admitted, surplus


def certificate_margins(
    witnesses: Witnesses, surplus: Floats, patch_wh: Ints, patches: int
) -> Floats:
    """Return the margin of each object at each of `LOCATIONS`, or NaN where it is not certified.

    Args:
        witnesses: The objects, and their witnesses against the threat.
        surplus: For each of `witnesses.pairs`, how far the witness is above its threshold.
        patch_wh: The size of each object's patch.
        patches: The number of patches.
    """
    order = np.lexsort((-surplus, witnesses.pairs["object"]))
    owner, views = witnesses.pairs["object"][order], witnesses.pairs["view"][order]
    surplus = surplus[order]
    # A step between objects that exceeds any coordinate makes the running maximum start again.
    step = owner[:, None] * (2 * witnesses.image_wh.max(initial=0) + 1)
    cuts = (np.maximum.accumulate(views * INWARD + step) - step) * INWARD
    scene = witnesses.objects[owner], witnesses.image_wh[owner], patch_wh[owner]
    proved = verdicts(cuts, *scene) == CERTIFIED

    def proves_pairs(last: int, column: int) -> bool:
        leading = views[np.searchsorted(owner, owner[last]) : last + 1]
        one = (part[last : last + 1] for part in scene)
        return bool(pair_verdicts(leading, *one)[column] == CERTIFIED)

    margins = np.full((len(witnesses.objects), len(LOCATIONS)), np.nan)
    for column in range(len(LOCATIONS)):
        rows = np.flatnonzero(proved[:, column])
        objects, first, counts = np.unique(owner[rows], return_index=True, return_counts=True)
        if patches == 1:
            margins[objects, column] = surplus[rows[first]]
            continue
        # Two patches break whatever one does, so only these rows can prove anything.
        proves = partial(proves_pairs, column=column)
        for row, start, end in zip(objects, first, first + counts, strict=True):
            if proves(rows[end - 1]):
                place = bisect_left(rows, True, start, end, key=proves)
                margins[row, column] = surplus[rows[place]]
    return margins
