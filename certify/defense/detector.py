"""The detector to deploy."""

import numpy as np

from certify.config import ConfigSource, load_config
from certify.defense.merge import Defended, merge
from certify.defense.passes import run_passes
from certify.errors import InputError
from detectors.loading import Model, as_detector
from detectors.protocol import Pixels


class DefendedDetector:
    """A detector inside the defence. Certificates are about this object's output, unfiltered.

    `config` is a file, a shipped config's name, a mapping or None for the defaults.
    """

    def __init__(self, detector: Model, config: ConfigSource = None, guard: None = None) -> None:
        if guard is not None:
            raise InputError("this release has no objectness guard")
        self.defense = load_config(config).defense
        self.detector = as_detector(detector)
        self.names = self.detector.names

    def __call__(self, image: Pixels) -> Defended:
        """Detect in one `H x W x 3` uint8 RGB array."""
        image = np.asarray(image)
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
            raise InputError(
                f"expected an H x W x 3 uint8 RGB array, got {image.dtype} {image.shape}"
            )
        passes = run_passes(self.detector, np.ascontiguousarray(image), self.defense)
        return merge(passes.whole, passes.seen, self.defense)
