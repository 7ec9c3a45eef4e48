"""The detector to deploy."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from certify.config import ConfigSource, load_config
from certify.defense.guard.explainer import alert_boxes
from certify.defense.kinds import Kinds
from certify.defense.output import Defended, merge
from certify.defense.passes import Passes, run_passes
from certify.defense.rescorer.rescoring import Rescoring
from certify.defense.settings import Defense
from certify.errors import InputError
from detectors.boxes import Boxes
from detectors.detections import Detections
from detectors.loading import Model, as_detector
from detectors.protocol import Pixels

if TYPE_CHECKING:
    from certify.defense.guard.guard import Guard
    from certify.defense.rescorer.rescorer import Rescorer

RescorerSource: TypeAlias = "Rescorer | str | os.PathLike[str] | None"
GuardSource: TypeAlias = "Guard | str | os.PathLike[str] | None"


class DefendedDetector:
    """A detector inside the defence. Certificates are about this object's output, unfiltered.

    Args:
        detector: A model name, such as "best.pt", or a loaded detector.
        config: A YAML file, the name of a built-in config, a mapping, or None for the defaults.
        guard: An objectness guard, or the file that `certify guard train` wrote.
        rescorer: A rescorer, or the file that `certify rescorer train` wrote.

    Raises:
        InputError: The config, the guard or the rescorer cannot be read.
        ModelError: The model cannot be loaded, or the rescorer knows none of its classes.
    """

    def __init__(
        self,
        detector: Model,
        config: ConfigSource = None,
        guard: GuardSource = None,
        rescorer: RescorerSource = None,
    ) -> None:
        settings = load_config(config)
        defense = settings.defense
        self.guard = as_guard(guard, defense)
        self.detector = as_detector(detector, settings=settings.detector)
        self.defense = defense.settled(self.detector.view_depth)
        self.names = self.detector.names
        self._kinds = Kinds(self.defense, self.names)
        loaded = as_rescorer(rescorer)
        self.rescoring = Rescoring(loaded, self.names) if loaded else None

    def __call__(self, image: Pixels) -> Defended:
        """Detect in one `H x W x 3` uint8 RGB array."""
        return self.with_passes(image)[0]

    def with_passes(self, image: Pixels) -> tuple[Defended, Passes]:
        """The output, and the passes that it was made from."""
        image = np.asarray(image)
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
            raise InputError(
                f"expected an H x W x 3 uint8 RGB array, got {image.dtype} {image.shape}"
            )
        image = np.ascontiguousarray(image)
        passes = run_passes(self.detector, image, self.defense)
        if self.rescoring:
            passes = self.rescoring.for_output(image, passes, self.defense)
        output = merge(passes.whole, passes.seen, self.defense, self._kinds)
        return replace(output, alert_boxes=self.alert_boxes(image, output)), passes

    def alert_boxes(self, image: Pixels, found: Detections) -> Boxes:
        """Where the guard sees objectness that none of these boxes explains."""
        if self.guard is None:
            return np.empty((0, 4))
        return alert_boxes(self.guard(image), found.boxes, self.guard.identity.info.rule)


def check_guarded(guard: GuardSource, defense: Defense) -> None:
    """Raise `InputError` if the defence has neither views nor a guard."""
    if guard is None and defense.views == "none":
        raise InputError("views: none leaves only the guard, so it needs --guard")


def as_guard(guard: GuardSource, defense: Defense, device: str | None = None) -> "Guard | None":
    """Load a guard that is given as a file name."""
    check_guarded(guard, defense)
    if isinstance(guard, str | os.PathLike):
        from certify.defense.guard.guard import Guard

        return Guard(guard, device)
    return guard


def as_rescorer(rescorer: RescorerSource, device: str | None = None) -> "Rescorer | None":
    """Load a rescorer that is given as a file name."""
    if isinstance(rescorer, str | os.PathLike):
        from certify.defense.rescorer.rescorer import Rescorer

        return Rescorer(rescorer, device)
    return rescorer
