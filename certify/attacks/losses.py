"""The loss that an attack minimises: the scores of the boxes that find the object."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.functional import softplus

from certify.attacks.target import Target
from certify.defense.views import ViewBoxes, Views
from certify.deployment import DefendedDetector
from detectors.detections import Detections
from detectors.gradients import Differentiable, TensorCrop

_FLOOR = 0.02
_RESCORED_PER_STEP = 2  # each costs a pass of the rescorer, forward and backward


class PassLoss:
    """The loss of the detector's pass on the whole image."""

    def __init__(self, detector: Differentiable, target: Target, threshold: float) -> None:
        self._detector, self._target, self._threshold = detector, target, threshold
        self.seems_hidden = False  # whether the last call found no box above the threshold

    def __call__(self, image: torch.Tensor) -> torch.Tensor:
        """Return the loss for an image of shape (3, height, width), with values up to 255."""
        found, scores = self._detector.trace(self._crop(image), min(_FLOOR, self._threshold))
        finds = self._target.finding(found)
        log_odds = scores[torch.from_numpy(finds)].cpu().logit(1e-6)
        log_odds = self._adjusted(log_odds, found.take(finds), image)
        margin = log_odds - torch.tensor(self._threshold).logit(1e-6)
        self.seems_hidden = not (margin > 0).any()
        # All boxes above the threshold get a similar gradient. Below it, the gradient fades.
        return softplus(margin + 1, beta=2).sum()

    def _crop(self, image: torch.Tensor) -> TensorCrop:
        return TensorCrop(image, 0, 0, image.shape[2], image.shape[1])

    def _adjusted(
        self, log_odds: torch.Tensor, found: Detections, image: torch.Tensor
    ) -> torch.Tensor:
        return log_odds


class ViewLoss(PassLoss):
    """The loss of one view: of the detector's pass on it, and of the rescorer if there is one."""

    def __init__(
        self,
        detector: Differentiable,
        target: Target,
        defended: DefendedDetector,
        view: Sequence[int],
    ) -> None:
        self._defense, self._rescoring, self._view = defended.defense, defended.rescoring, view
        threshold = min(self._defense.inner_threshold, self._defense.edge_threshold)
        super().__init__(detector, target, threshold)

    def _crop(self, image: torch.Tensor) -> TensorCrop:
        (left, top, right, bottom), (height, width) = self._view, image.shape[1:]
        crop = TensorCrop(image[:, top:bottom, left:right], left, top, width, height)
        return crop.on_black() if self._defense.views == "mask" else crop

    def _adjusted(
        self, log_odds: torch.Tensor, found: Detections, image: torch.Tensor
    ) -> torch.Tensor:
        if self._rescoring is None:
            return log_odds
        best = np.argsort(-found.scores, kind="stable")[:_RESCORED_PER_STEP]
        views = Views(image.shape[2], image.shape[1], np.array([self._view]))
        seen = ViewBoxes.gather(views, [found.take(best)])
        added = self._defense.rescorer_weight * self._rescoring.trace(image, seen)
        return log_odds.index_add(0, torch.from_numpy(best), added.to(log_odds.dtype))
