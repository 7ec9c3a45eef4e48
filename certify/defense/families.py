"""The defaults of R-CNN and DETR, where they differ from those of `Defense`, which suit YOLO."""

import math
from typing import Any, Protocol

from detectors.protocol import Family

_THRESHOLD_STEPS = 200  # a grid of 0.005, which is far coarser than a runtime's rounding
# How far both admission thresholds are from `base_threshold` to 1. Most scores of these models are
# near 1, so a fixed threshold would cost more precision the higher the base threshold is.
_STRICTNESS: dict[Family, float] = {"r-cnn": 2 / 3, "detr": 13 / 15}


class DetectorTraits(Protocol):
    """What a defence's defaults depend on. The attributes are those of `Detector`."""

    @property
    def view_depth(self) -> float:
        """What `depth: null` stands for."""

    @property
    def family(self) -> Family | None:
        """Whose defaults apply to the keys that a config leaves out."""


def family_defaults(family: Family | None, base_threshold: float) -> dict[str, Any]:
    """Return a family's values for the keys of a defence with `crop` views."""
    if family is None:
        return {}
    exact = base_threshold + _STRICTNESS[family] * (1 - base_threshold)
    threshold = math.ceil(round(exact * _THRESHOLD_STEPS, 6)) / _THRESHOLD_STEPS
    return {
        "lines": 18,
        "fine_cuts": "never",
        "depth": 0.6,
        "inner_threshold": threshold,
        "edge_threshold": threshold,
        "rival_penalty": 0.0,
    }


FAMILY_KEYS = set(family_defaults("detr", 0))
