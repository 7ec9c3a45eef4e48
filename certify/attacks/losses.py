"""The loss that an attack minimises: the scores of the boxes that find the object."""

from collections.abc import Sequence

import torch
from torch.nn.functional import softplus

from certify.attacks.target import Target
from detectors.gradients import Differentiable, TensorCrop

_FLOOR = 0.02


class PassLoss:
    """The loss of one detector pass: on the whole image, or on one view."""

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
        self.seems_hidden = False  # whether the last call found no box above the threshold

    def __call__(self, image: torch.Tensor) -> torch.Tensor:
        """Return the loss for an image of shape (3, height, width), with values up to 255."""
        height, width = image.shape[1:]
        left, top, right, bottom = self._view or (0, 0, width, height)
        crop = TensorCrop(image[:, top:bottom, left:right], left, top, width, height)
        found, scores = self._detector.trace(
            crop.on_black() if self._masked else crop, min(_FLOOR, self._threshold)
        )
        finding = scores[torch.from_numpy(self._target.finding(found))].cpu()
        self.seems_hidden = not (finding > self._threshold).any()
        # All boxes above the threshold get a similar gradient. Below it, the gradient fades.
        margin = finding.logit(1e-6) - torch.tensor(self._threshold).logit(1e-6)
        return softplus(margin + 1, beta=2).sum()
