"""From one image's stored objectness to the guard's verdicts."""

from dataclasses import dataclass

import numpy as np

from certify.defense.guard.explainer import AlertRule, Objectness, alert_boxes
from certify.defense.kinds import Kinds
from certify.defense.output import Defended
from certify.evaluation.metrics import Truth, is_found
from certify.proof.certificate import unwitnessed_positions
from certify.proof.guard import guarded_positions
from certify.proof.threat import LOCATIONS, Threat, patch_sizes
from detectors.boxes import Flags, Ints
from detectors.detections import Detections


@dataclass(frozen=True)
class GuardedImage:
    """What the guard adds for one image.

    Attributes:
        alert: Whether it alerts on the clean image, given the defended output.
        alone: Its verdicts without masking, by object and location.
        combined: Its verdicts together with masking's proof for one patch.
        seconds: The time of its pass.
    """

    alert: bool
    alone: Ints
    combined: Ints
    seconds: float


def assess_guard(
    objectness: Objectness,
    rule: AlertRule,
    image_wh: tuple[int, int],
    output: Defended,
    truth: Truth,
    cuts: Ints,
    threat: Threat,
    kinds: Kinds,
) -> GuardedImage:
    """Work out the guard's verdicts for the objects of one image.

    Args:
        objectness: The guard's scores on the clean image.
        rule: When those scores raise an alert.
        image_wh: The image's width and height.
        output: The defence's output on the clean image.
        truth: The image's labels.
        cuts: For each object, the part of the image that all its witnesses' views see.
        threat: The patch, and what counts as detected.
        kinds: The labels that count as the same class.
    """

    def alerts(found: Detections) -> bool:
        return len(alert_boxes(objectness, found.boxes, rule)) > 0

    def eligible(found: Detections, alert: bool) -> Flags:
        return is_found(found, truth, threat, kinds) & (threat.suits_guard and not alert)

    objects, base, alert = truth.object_boxes, output.base, alerts(output)
    by_base, by_output = eligible(base, alerts(base)), eligible(output, alert)
    patch_wh = patch_sizes(threat.shape, np.tile(image_wh, (len(objects), 1)), objects)
    unwitnessed = unwitnessed_positions(cuts, patch_wh)
    alone, combined = np.empty((2, len(objects), len(LOCATIONS)), np.int64)
    for width, height in np.unique(patch_wh, axis=0).tolist():
        rows = np.flatnonzero((patch_wh == (width, height)).all(axis=1))
        guarded = guarded_positions(objectness, rule, objects[rows], image_wh, (width, height))
        alone[rows] = guarded.verdicts(by_base[rows])
        combined[rows] = guarded.verdicts(by_output[rows], unwitnessed[rows])
    return GuardedImage(alert, alone, combined, objectness.seconds)
