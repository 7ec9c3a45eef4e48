"""Applying a rescorer to an image's passes."""

from collections.abc import Sequence
from dataclasses import replace
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

from certify.defense.kinds import Kinds
from certify.defense.output import can_change_output
from certify.defense.passes import Passes
from certify.defense.rescorer.crops import candidates, crop_rects
from certify.defense.settings import Defense
from certify.defense.views import ViewBoxes
from detectors.boxes import Flags, Ints
from detectors.protocol import Pixels

if TYPE_CHECKING:
    import torch

    from certify.defense.rescorer.rescorer import Rescorer


class Rescoring:
    """A rescorer, matched to the class names of one detector."""

    def __init__(self, rescorer: "Rescorer", names: Sequence[str]) -> None:
        self.rescorer, self._names = rescorer, names
        self._classes = rescorer.classes_of(names)  # the head's, by the detector's label

    def for_output(self, image: Pixels, passes: Passes, defense: Defense) -> Passes:
        """Rescore only the boxes that can change the output, as a deployed detector does.

        The other boxes are pruned whether or not they are admitted, so the output is the same as
        if every box had been rescored.
        """
        start = perf_counter()
        seen = self._rescored(image, passes.seen, self._matters(passes, defense))
        return replace(passes, seen=seen, view_seconds=passes.view_seconds + perf_counter() - start)

    def for_evidence(self, image: Pixels, passes: Passes, defense: Defense) -> Passes:
        """Rescore every candidate. Only the time that a deployed detector needs is counted."""
        deployed = self.for_output(image, passes, defense)
        others = ~self._matters(passes, defense)
        return replace(deployed, seen=self._rescored(image, deployed.seen, others))

    def for_views(self, image: Pixels, seen: ViewBoxes) -> ViewBoxes:
        """Rescore every candidate of these views."""
        return self._rescored(image, seen, np.ones(len(seen.found), bool))

    def trace(self, planes: "torch.Tensor", seen: ViewBoxes) -> "torch.Tensor":
        """For an attacker: each box's adjustment, with gradients to the (3, H, W) image."""
        adjustments = planes.new_zeros(len(seen.found)).double()
        if len(rows := np.flatnonzero(self._candidates(seen))):
            adjustments[rows.tolist()] = self.rescorer.trace(planes, *self._crops(seen, rows))
        return adjustments

    def _matters(self, passes: Passes, defense: Defense) -> Flags:
        return can_change_output(passes.whole, passes.seen, defense, Kinds(defense, self._names))

    def _rescored(self, image: Pixels, seen: ViewBoxes, wanted: Flags) -> ViewBoxes:
        # Candidates are chosen before `wanted` applies, since that depends on the attacked pass.
        rows = np.flatnonzero(self._candidates(seen) & wanted)
        adjustments = np.zeros(len(wanted)) if seen.adjustments is None else seen.adjustments.copy()
        adjustments[rows] = self.rescorer(image, *self._crops(seen, rows))
        return replace(seen, adjustments=adjustments)

    def _candidates(self, seen: ViewBoxes) -> Flags:
        return candidates(seen, np.flatnonzero(self._classes >= 0))

    def _crops(self, seen: ViewBoxes, rows: Ints) -> tuple[Ints, Ints]:
        """The rectangle that the rescorer sees of each box, and the box's class of its head."""
        found = seen.found.take(rows)
        return crop_rects(found.boxes, seen.rects[rows]), self._classes[found.labels]
