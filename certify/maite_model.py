"""The defended detector as a model for MAITE's tools."""

from collections.abc import Sequence
from typing import Any, Literal

from certify.defense.output import Defended
from certify.deployment import DefendedDetector
from certify.errors import InputError
from detectors.maite_images import from_maite


class DefendedMaiteModel:
    """A `DefendedDetector` that follows `maite.protocols.object_detection.Model`.

    Args:
        defended: The detector. Its output is passed on unfiltered, so its certificates hold.
        float_white: The value of white in images that hold floats. The default is 1, unless the
            detector is itself a MAITE model with `pixel_format: float_0_255`.

    Attributes:
        metadata: The model's `id`, and its class names under `index2label`.

    Raises:
        InputError: If `float_white` is neither 1 nor 255.
    """

    def __init__(
        self, defended: DefendedDetector, float_white: Literal[1, 255] | None = None
    ) -> None:
        if float_white not in (None, 1, 255):
            raise InputError(f"float_white must be 1 or 255, not {float_white!r}")
        detector = defended.detector
        own_white = 255 if detector.settings.pixel_format == "float_0_255" else 1
        self._defended, self._white = defended, float_white or own_white
        self.metadata: Any = {
            "id": f"patchcert-defended-{detector.identity.weights[:12]}".rstrip("-"),
            "index2label": dict(enumerate(defended.names)),
        }

    def __call__(self, images: Sequence[Any], /) -> list[Defended]:
        """Detect objects in each image.

        Args:
            images: RGB or grey `C x H x W` arrays or tensors. They are rounded to 8 bits.

        Returns:
            For each image, the `boxes`, `scores` and `labels`, and the guard's `alert`.

        Raises:
            InputError: If an image has another shape, or values far outside its range.
        """
        results = []
        for index, image in enumerate(images):
            try:
                pixels = from_maite(image, self._white)
            except ValueError as error:
                raise InputError(f"image {index} of the batch: {error}") from error
            results.append(self._defended(pixels))
        return results
