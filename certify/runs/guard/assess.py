"""From one image's stored objectness to the guard's verdicts."""

from dataclasses import dataclass

from certify.config import Config
from certify.defense.guard.explainer import AlertRule, Objectness, alert_boxes
from certify.defense.merge import Defended
from certify.proof.certificate import unwitnessed_positions
from certify.proof.guard import guarded_positions
from certify.proof.threat import parse_patch
from certify.runs.metrics import Truth, is_found
from detectors.boxes import Flags, Ints
from detectors.detections import Detections


@dataclass(frozen=True)
class GuardedImage:
    alert: bool  # on the clean image, with the defended output
    alone: Ints  # (objects, locations)
    combined: Ints
    seconds: float


def assess_guard(
    objectness: Objectness,
    rule: AlertRule,
    image_wh: tuple[int, int],
    output: Defended,
    truth: Truth,
    lines: Ints,
    config: Config,
) -> GuardedImage:
    objects, labels = truth.boxes[: len(lines)], truth.labels[: len(lines)]

    def alerts(found: Detections) -> bool:
        return len(alert_boxes(objectness, found.boxes, rule)) > 0

    def eligible(found: Detections) -> Flags:
        # An alert is silenced by a box that merely overlaps the object, so it promises no coverage.
        useful = config.threat.min_coverage == 0 and not alerts(found)
        return is_found(found, objects, labels, config) & useful

    patch = parse_patch(config.threat.patch).size(*image_wh)
    guarded = guarded_positions(objectness, rule, objects, image_wh, patch)
    return GuardedImage(
        alert=alerts(output),
        alone=guarded.verdicts(eligible(output.take(~output.recovered))),
        combined=guarded.verdicts(eligible(output), unwitnessed_positions(lines, guarded.patch_wh)),
        seconds=objectness.seconds,
    )
