"""Many objects and their witnesses' views: enough to answer for a patch of any size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from certify.proof.certificate import CERTIFIED, NO_POSITION, verdicts
from certify.proof.pairs import pair_verdicts
from certify.proof.threat import LOCATIONS
from detectors.boxes import Boxes, Ints


@dataclass(frozen=True)
class Cover:
    """Which patch positions the witnesses of each object hide."""

    objects: Boxes
    image_wh: Ints
    cuts: Ints  # (objects, sides): the deepest witnessed cuts
    views: list[Ints] | None  # each object's witnesses' views, where the threat is two patches

    @staticmethod
    def join(parts: Sequence["Cover"]) -> "Cover":
        """Put the objects of several images together."""
        views = [views for part in parts for views in part.views or ()]
        return Cover(
            np.concatenate([part.objects for part in parts]),
            np.concatenate([part.image_wh for part in parts]),
            np.concatenate([part.cuts for part in parts]),
            None if parts[0].views is None else views,
        )

    def verdicts(self, patch_wh: Ints) -> Ints:
        """CERTIFIED, NOT_CERTIFIED or NO_POSITION for each object and each of `LOCATIONS`."""
        decided = verdicts(self.cuts, self.objects, self.image_wh, patch_wh)
        if self.views is not None:
            # Two patches can lie on one spot, so they break whatever one does.
            for row in np.flatnonzero((decided == CERTIFIED).any(axis=1)):
                one = slice(row, row + 1)
                decided[row] = pair_verdicts(
                    self.views[row], self.objects[one], self.image_wh[one], patch_wh[one]
                )
        return decided

    def largest_patches(self) -> Ints:
        """The side of the largest square certified, up to the image's short side, by location.

        It is 0 where none is, and NO_POSITION where the location is empty. A patch lies within a
        larger one of the same location, so bisection finds it.
        """
        smallest = self.verdicts(np.ones_like(self.image_wh))
        largest = np.where(smallest == NO_POSITION, NO_POSITION, 0)
        for column in range(len(LOCATIONS)):
            rows = np.flatnonzero(smallest[:, column] == CERTIFIED)
            part = self._take(rows)
            holds, fails = np.ones(len(rows), np.int64), part.image_wh.min(axis=1) + 1
            while (fails - holds > 1).any():
                side = (holds + fails) // 2
                certified = part.verdicts(np.stack([side, side], axis=1))[:, column] == CERTIFIED
                holds, fails = np.where(certified, side, holds), np.where(certified, fails, side)
            largest[rows, column] = holds
        return largest

    def _take(self, rows: Ints) -> "Cover":
        views = None if self.views is None else [self.views[row] for row in rows]
        return Cover(self.objects[rows], self.image_wh[rows], self.cuts[rows], views)
