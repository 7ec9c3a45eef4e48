"""Which views a rerun tries. A poor choice can lose a certificate, but never make a false one."""

from collections.abc import Sequence

import numpy as np

from certify.defense.views import Views
from certify.evaluation.model import Report
from certify.proof.cover import Cover
from certify.proof.threat import patch_sizes
from detectors.boxes import Ints

Rects = Sequence[Sequence[int]]


def needed_views(report: Report) -> list[Rects]:
    """Return, for each object, the witnesses' views that its verdicts and largest patches need."""
    items, threat = report.objects, report.config.threat
    if report.guard or threat.patches == 2:  # their verdicts need more than the deepest cuts
        return [[witness.view for witness in item.witnesses] for item in items]
    sizes = {image.name: (image.width, image.height) for image in report.images}
    boxes = np.array([item.box for item in items])
    image_wh = np.array([sizes[item.image] for item in items])
    frames = np.hstack([np.zeros_like(image_wh), image_wh])
    patch_wh = patch_sizes(threat.shape, image_wh, boxes)

    def proved(cuts: Ints) -> Ints:
        cover = Cover(boxes, image_wh, cuts, None)
        return np.hstack([cover.verdicts(patch_wh), cover.largest_patches()])

    cuts = np.array([item.cuts(*sizes[item.image]) for item in items])
    stated = proved(cuts)
    for side in range(4):
        without = cuts.copy()
        without[:, side] = frames[:, side]
        cuts = np.where((proved(without) == stated).all(axis=1)[:, None], without, cuts)
    return [
        [witness.view for witness in item.witnesses if ((witness.view == kept) & is_cut).any()]
        for item, kept, is_cut in zip(items, cuts, cuts != frames, strict=True)
    ]


def stand_ins(wanted: Rects, made: Views) -> Ints:
    """Return the rows of the wanted views. One that is not made is replaced by the nearest two.

    Another export can have another grid, and a view that its defence never runs proves nothing.
    """
    rows: set[int] = set()
    for rect in set(map(tuple, wanted)):
        distances = np.abs(made.rects - rect).sum(axis=1)
        nearest = np.argsort(distances, kind="stable")
        rows.update(nearest[: 2 if distances.all() else 1].tolist())
    return np.array(sorted(rows), np.int64)
