"""Models that follow MAITE's object detection protocol. The `maite` package is not imported."""

import hashlib
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol, TypeGuard

import numpy as np

from detectors.errors import ModelError
from detectors.factory import Wrapped
from detectors.maite_images import as_array, to_maite
from detectors.protocol import Pixels
from detectors.settings import DetectorSettings, PixelFormat

_MAX_LABEL = 100_000


class MaiteModel(Protocol):
    """What patchcert uses of a `maite.protocols.object_detection.Model`."""

    @property
    def metadata(self) -> Mapping[str, Any]:
        """The model's `id`, and its class names under `index2label`."""

    def __call__(self, images: Sequence[Any], /) -> Sequence[Any]:
        """Return an object with `boxes`, `scores` and `labels` for each `C x H x W` image."""


def is_maite_model(model: object) -> TypeGuard[MaiteModel]:
    """Whether an object is a MAITE model, and not a plain detector that also has `metadata`."""
    metadata = getattr(model, "metadata", None)
    if not (callable(model) and isinstance(metadata, Mapping) and "id" in metadata):
        return False
    return "index2label" in metadata or not hasattr(model, "names")


def class_names(metadata: Mapping[str, Any]) -> dict[int, str]:
    """Return the `index2label` of a MAITE model or dataset, in order of index.

    Raises:
        ValueError: If it is missing or malformed.
    """
    stated = metadata.get("index2label")
    if not (isinstance(stated, Mapping) and stated and all(str(k).isdecimal() for k in stated)):
        raise ValueError(
            "its metadata needs `index2label`, such as {0: 'person', 1: 'car'}, because "
            "patchcert matches classes by name"
        )
    return dict(sorted((int(index), str(name)) for index, name in stated.items()))


class WrappedMaite(Wrapped):
    """Adapts a MAITE model, which receives one view per call, without resizing or padding.

    Args:
        model: The user's model. It is not copied.
        settings: They must state the `pixel_format`, and nothing else.
        source_hash: The hash of the factory's name and source code, if there is a factory.
        files: The user's files that the factory read.

    Raises:
        ModelError: If the settings do not fit, or the model has no class names.
    """

    def __init__(
        self,
        model: MaiteModel,
        settings: DetectorSettings,
        source_hash: str = "",
        files: Sequence[str] = (),
    ) -> None:
        settings.applied_to(DetectorSettings(), adjustable=["pixel_format"])
        if settings.pixel_format is None:
            raise ModelError(
                "MAITE does not say which pixel values a model expects. Set pixel_format to "
                "uint8, float_0_1 or float_0_255, in `load` or in the config's `detector:` section"
            )
        super().__init__(_AsPlain(model, settings.pixel_format), source_hash, files)
        self.source = f"a {type(model).__name__} object"
        self.settings = self.settings_in_use = settings
        self.recheck_every_view = not source_hash
        self.identity = replace(
            self.identity,
            weights=source_hash or _fingerprint(model),
            preprocessing=f"{settings.pixel_format} pixels, then the model's own",
            runtime=f"python (MAITE, {type(model).__qualname__})",
        )


class _AsPlain:
    """Gives a MAITE model the interface of a `PlainDetector`."""

    def __init__(self, model: MaiteModel, pixel_format: PixelFormat) -> None:
        self._model, self._pixel_format = model, pixel_format
        try:
            names = class_names(model.metadata)
        except ValueError as error:
            raise ModelError(str(error)) from error
        if max(names) > _MAX_LABEL:
            raise ModelError(f"`index2label` has an index above the limit of {_MAX_LABEL:,}")
        self._labels = list(names)
        self.names = [names.get(label, f"unnamed {label}") for label in range(max(names) + 1)]

    def __call__(self, images: list[Pixels]) -> list[tuple[Any, Any, Any]]:
        targets = self._model([to_maite(image, self._pixel_format) for image in images])
        return [(target.boxes, self._scores(target), target.labels) for target in targets]

    def _scores(self, target: Any) -> Any:
        """Return one score per box. MAITE also allows a score for each box and class."""
        scores = as_array(target.scores)
        if scores.ndim != 2 or not scores.size or scores.shape[1] == 1:
            return scores
        labels, width = as_array(target.labels).ravel(), scores.shape[1]
        if width == len(self._labels):
            columns = np.searchsorted(self._labels, labels)
        elif width >= len(self.names):
            columns = np.searchsorted(np.arange(width), labels)
        else:
            raise ModelError(
                f"it returned {width} scores per box, but has {len(self._labels)} classes"
            )
        return scores[np.arange(len(scores)), columns.clip(max=width - 1)]


def _fingerprint(model: MaiteModel) -> str:
    """Hash the model's class and id, and the PyTorch weights that it holds as attributes."""
    parts = [type(model).__qualname__, str(model.metadata["id"])]
    if torch := sys.modules.get("torch"):  # without the import, there are no such weights
        from detectors.runtimes.torch import weights_hash

        held = [model, *getattr(model, "__dict__", {}).values()]
        parts += sorted(weights_hash(item) for item in held if isinstance(item, torch.nn.Module))
    return hashlib.sha256(repr(parts).encode()).hexdigest()
