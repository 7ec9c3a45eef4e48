"""Setting the alert threshold on held-out images."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import betaincinv

from certify.defense.guard.explainer import (
    FULL,
    AlertRule,
    Objectness,
    core_scores,
    unexplained_scores,
)
from detectors.boxes import Boxes

CONFIDENCE = 0.95


def upper_bound(alerts: int, images: int) -> float:
    """The exact one-sided bound on the rate of false alerts."""
    return float(betaincinv(alerts + 1, images - alerts, CONFIDENCE)) if alerts < images else 1.0


def images_needed(max_false_alerts: float) -> int:
    """With fewer, not even zero alerts would show that the rate is low enough."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log(1 - max_false_alerts))


def alert_level(objectness: Objectness, boxes: Boxes, rule: AlertRule) -> int:
    """The image alerts exactly when this is above `rule.hot_above`, whatever the threshold."""
    scores = unexplained_scores(objectness, boxes, rule.window)
    return int(core_scores(scores, rule.radius, rule.min_points).max(initial=0))


def lowest_threshold(levels: Sequence[int], window: int, max_false_alerts: float) -> float:
    count = len(levels)
    allowed = max(
        alerts for alerts in range(count) if upper_bound(alerts, count) <= max_false_alerts
    )
    # Half a unit up, so that turning it back into a whole number cannot round down.
    return min((float(np.sort(levels)[count - 1 - allowed]) + 0.5) / (FULL * window**2), 1)
