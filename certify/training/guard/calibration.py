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
    """Return the exact one-sided 95% upper bound on the rate of false alerts."""
    return float(betaincinv(alerts + 1, images - alerts, CONFIDENCE)) if alerts < images else 1.0


def images_needed(max_false_alerts: float) -> int:
    """Return the fewest images on which zero alerts would show that the rate is low enough."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log(1 - max_false_alerts))


def alert_level(objectness: Objectness, boxes: Boxes, rule: AlertRule) -> int:
    """Return the image's level. It raises an alert exactly if that is above `rule.hot_above`."""
    scores = unexplained_scores(objectness, boxes, rule.window)
    return int(core_scores(scores, rule.radius, rule.min_points).max(initial=0))


def lowest_threshold(levels: Sequence[int], window: int, max_false_alerts: float) -> float:
    """Return the lowest threshold whose bound on false alerts is within `max_false_alerts`."""
    count = len(levels)
    allowed = max(
        alerts for alerts in range(count) if upper_bound(alerts, count) <= max_false_alerts
    )
    # Add half a unit, so that converting the threshold back to an integer cannot round down.
    return min((float(np.sort(levels)[count - 1 - allowed]) + 0.5) / (FULL * window**2), 1)
