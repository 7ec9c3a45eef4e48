"""Summarising maps as a few numbers each, which together form an image's descriptor."""

from itertools import pairwise
from typing import Any, Literal

import cv2
import numpy as np

from certify.art.brain.operators import Maps

Pooling = Literal["peaks", "statistics"]
POOLING: Pooling = "statistics"  # for new models

_PEAKS = 50
_QUANTILES = np.array([0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98])
_GRID = 4
_TEXTURE_LEVELS = 5
_LEVELS_WITH_LAYOUT = (0, 2)


def peaks(maps: Maps) -> Maps:
    """Return the largest values of each map in a batch, in falling order."""
    return np.sort(maps.reshape(len(maps), -1))[:, : -_PEAKS - 1 : -1]


def summary(one_map: Maps) -> Maps:
    """Return one map's quantiles, and its means over a coarse grid."""
    return _compressed([_quantiles(one_map), _layout(one_map)])


def texture(pyramid: list[Maps]) -> Maps:
    """Return the summary of one visual map, and of the detail at each level of its pyramid."""
    parts = [_quantiles(pyramid[1]), _layout(pyramid[2])]
    for level, (centre, surround) in enumerate(pairwise(pyramid[: _TEXTURE_LEVELS + 1])):
        detail: Any = centre - cv2.resize(surround, centre.shape)
        parts.append(_quantiles(detail))
        if level in _LEVELS_WITH_LAYOUT:
            parts.append(_layout(np.abs(detail)))
    return _compressed(parts)


def _quantiles(one_map: Maps) -> Any:
    return np.sort(one_map, axis=None)[(_QUANTILES * one_map.size).astype(int)]


def _layout(one_map: Maps) -> Any:
    cells: Any = cv2.resize(one_map, (_GRID, _GRID), interpolation=cv2.INTER_AREA)
    # A picture and its mirror image have the same medium.
    return (cells + cells[:, ::-1])[:, : _GRID // 2].ravel()


def _compressed(parts: list[Maps]) -> Maps:
    """Take square roots, so that the images with the most contrast do not set the SVM's scale."""
    values = np.concatenate(parts)
    return np.asarray(np.copysign(np.sqrt(np.abs(values)), values))
