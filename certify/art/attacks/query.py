"""An attack that needs only a classifier's scores: random search over squares of +-epsilon.

It follows the Square Attack of Andriushchenko and others (2020).
"""

import numpy as np
import torch
from torch import Tensor

from certify.art.classifier import Classifier, margins

_FIRST_SHARE, _LAST_SHARE = 0.6, 0.1  # a square's side, as a fraction of the image's


def query_attack(
    model: Classifier,
    images: Tensor,
    labels: Tensor,
    epsilon: int,
    queries: int,
    rng: np.random.Generator,
) -> Tensor:
    """Attack each image with at most `queries` queries. Misclassified images get none."""
    side, best = images.shape[-1], images.clone()
    ends = torch.stack(
        [images.clamp(min=epsilon) - epsilon, images.clamp(max=255 - epsilon) + epsilon]
    )
    lowest = margins(model.scores(images), labels)
    for query in range(queries):
        if not len(rows := (lowest >= 0).nonzero()[:, 0]):
            break
        tried = best[rows]
        share = _FIRST_SHARE * (_LAST_SHARE / _FIRST_SHARE) ** (query / queries)
        size = max(round(side * share), 1)
        for image, row in zip(tried, rows.tolist(), strict=True):
            if query == 0:  # vertical stripes
                up = torch.from_numpy(rng.random((3, 1, side)) < 0.5)
                image[:] = torch.where(up, ends[1, row], ends[0, row])
                continue
            x, y = rng.integers(side - size + 1, size=2)
            square = np.s_[y : y + size, x : x + size]
            for channel, end in enumerate(rng.integers(2, size=3)):
                image[channel][square] = ends[end, row, channel][square]
        values = margins(model.scores(tried), labels[rows])
        better = values < lowest[rows]
        best[rows[better]], lowest[rows[better]] = tried[better], values[better]
    return best
