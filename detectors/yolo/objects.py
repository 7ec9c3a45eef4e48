"""Ultralytics models that the user has already loaded, such as `YOLO("best.pt")`."""

import copy
import hashlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from detectors.errors import ModelError
from detectors.fingerprints import runs_only_library_code, structure_hash
from detectors.protocol import LoadOptions
from detectors.runtimes.torch import weights_hash
from detectors.settings import DetectorSettings
from detectors.yolo.checkpoint import read_model
from detectors.yolo.library import tasks
from detectors.yolo.native import build_detector, trained_size
from detectors.yolo.prompted import class_embeddings, is_prompted
from detectors.yolo.traced import TracedYolo

# What a head remembers from its last input, and which of two heads was used last.
_CACHES = ("shape", "shapes", "anchors", "strides", "valid_mask", "no", "_end2end")


def copy_ultralytics(given: Any, options: LoadOptions) -> TracedYolo:
    """Build a detector from a copy of a user's model, so that neither can change the other.

    A model that still equals its `.pt` file gets the identity of that file. Its evidence and its
    certificates then apply to the file too.

    Args:
        given: An object such as `ultralytics.YOLO`, or the PyTorch module inside one.
        options: How to run it. These settings take precedence over the model's `overrides`.
    """
    module = given if isinstance(given, tasks.BaseModel) else getattr(given, "model", None)
    if not isinstance(module, tasks.BaseModel):
        raise ModelError("not an Ultralytics model")
    options = with_overrides(given, options)
    model = copy.deepcopy(module).cpu().float().eval()
    weights, source = _content_hash(model), f"a {type(given).__name__} object"
    if runs_only_library_code(model) and (path := Path(getattr(model, "pt_path", ""))).is_file():
        with suppress(ModelError):  # the file may have been overwritten since it was loaded
            saved, file_hash = read_model(path)
            if _content_hash(saved) == weights:
                model, weights, source = saved, file_hash, str(path)
    settings = options.settings
    if settings.imgsz == DetectorSettings.of(imgsz=trained_size(model)).imgsz:
        settings = settings.model_copy(update={"imgsz": None})  # `overrides` always repeats it
    detector = build_detector(model, weights, options)
    detector.source, detector.settings = source, settings
    return detector


def with_overrides(given: Any, options: LoadOptions) -> LoadOptions:
    """Add the settings from the model's `overrides`, since its `predict` would use them.

    Raises:
        ModelError: If an override changes the boxes in a way that is not supported.
    """
    overrides = getattr(given, "overrides", {})
    for key in ("augment", "classes"):
        if overrides.get(key) is not None and overrides[key] is not False:
            raise ModelError(f"the override {key!r} is not supported; remove it, or use a factory")
    stated = DetectorSettings.of(
        imgsz=overrides.get("imgsz"),
        nms_iou=overrides.get("iou"),
        max_det=overrides.get("max_det"),
        agnostic_nms=overrides.get("agnostic_nms"),
        nms_free=True if overrides.get("nms") is False else None,
    )
    return replace(options, settings=stated.updated(options.settings))


def _content_hash(model: Any) -> str:
    content = [
        weights_hash(model),
        structure_hash(model.model, _CACHES),
        model.names,
        class_embeddings(model).tolist() if is_prompted(model) else None,
    ]
    return hashlib.sha256(repr(content).encode()).hexdigest()
