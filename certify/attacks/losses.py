"""What the attacker lowers: the scores of the boxes that find the object."""

from collections.abc import Sequence

import torch
from torch.nn.functional import softplus

from certify.attacks.target import Target
from detectors.gradients import Differentiable, TensorCrop

_FLOOR = 0.02


class PassLoss:
    """Of one pass: the base pass, or a view's."""

    def __init__(
        self,
        detector: Differentiable,
        target: Target,
        threshold: float,
        view: Sequence[int] | None = None,
        masked: bool = False,
    ) -> None:
        self._detector, self._target, self._threshold = detector, target, threshold
        self._view, self._masked = view, masked
        self.seems_hidden = False  # as of the last call

    def __call__(self, image: torch.Tensor) -> torch.Tensor:
        height, width = image.shape[1:]
        left, top, right, bottom = self._view or (0, 0, width, height)
        crop = TensorCrop(image[:, top:bottom, left:right], left, top, width, height)
        found, scores = self._detector.trace(
            crop.on_black() if self._masked else crop, min(_FLOOR, self._threshold)
        )
        finding = scores[torch.from_numpy(self._target.finding(found))].cpu()
        self.seems_hidden = not (finding > self._threshold).any()
        # Boxes above the threshold weigh alike, so all are pushed under it; the rest fade out.
        margin = finding.logit(1e-6) - torch.tensor(self._threshold).logit(1e-6)
        return softplus(margin + 1, beta=2).sum()
