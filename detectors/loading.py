"""Turning a MODEL argument, or a model object, into a `Detector`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol, get_args

from detectors.errors import ModelError, blaming
from detectors.factory import Wrapped, run_factory
from detectors.maite import MaiteModel, WrappedMaite, is_maite_model
from detectors.model_names import Kind, ModelName, parse_model
from detectors.protocol import Detector, LoadOptions, PlainDetector, Precision
from detectors.settings import NO_SETTINGS, DetectorSettings, PixelFormat


class TorchModel(Protocol):
    """A loaded Ultralytics or torchvision model, described without importing PyTorch."""

    def state_dict(self) -> Any:
        """Return the model's weights."""


Model = str | os.PathLike[str] | Detector | PlainDetector | TorchModel | MaiteModel


def load(
    model: Model,
    precision: Precision = "fp32",
    device: str | int | None = None,
    *,
    imgsz: int | tuple[int, int] | None = None,
    nms_iou: float | None = None,
    max_det: int | None = None,
    agnostic_nms: bool | None = None,
    nms_free: bool | None = None,
    min_size: int | None = None,
    max_size: int | None = None,
    proposals: int | None = None,
    norm_eps: float | None = None,
    pixel_format: PixelFormat | None = None,
) -> Detector:
    """Load a detector. A setting that is left out keeps the model's own value.

    Args:
        model: A MODEL argument, such as `best.pt`, `model.onnx`, `torchvision:NAME[@WEIGHTS]`,
            `hf:REPO` or `file.py:factory`. It can also be a loaded Ultralytics or torchvision
            model, which is copied; a MAITE model; or an object like those that a factory returns.
        precision: The number format in which the network computes.
        device: `cpu`, `cuda`, `cuda:N` or `N`. The default is CUDA if it is available.
        imgsz: Ultralytics: the input size, as one side or as (height, width).
        nms_iou: Ultralytics: the IoU threshold of non-maximum suppression (NMS).
        max_det: Ultralytics: the largest number of boxes per image or view.
        agnostic_nms: Ultralytics: whether NMS also suppresses boxes of other classes.
        nms_free: Ultralytics: whether to use the NMS-free head of a model that has two heads.
        min_size: torchvision and Hugging Face: the length to which the shorter side is resized.
        max_size: torchvision and Hugging Face: the limit on the longer side after resizing.
        proposals: torchvision: the number of region proposals that an R-CNN keeps per image.
        norm_eps: torchvision: the `eps` of the batch normalisation layers.
        pixel_format: MAITE: the pixels that the model expects, which must be stated: `uint8`,
            `float_0_1` or `float_0_255`.

    Returns:
        A detector that `certify.run` and `DefendedDetector` accept.

    Raises:
        ModelError: If the model cannot be loaded, or if a setting does not apply to it.
    """
    settings = DetectorSettings.of(
        imgsz=imgsz,
        nms_iou=nms_iou,
        max_det=max_det,
        agnostic_nms=agnostic_nms,
        nms_free=nms_free,
        min_size=min_size,
        max_size=max_size,
        proposals=proposals,
        norm_eps=norm_eps,
        pixel_format=pixel_format,
    )
    return as_detector(model, precision, device, settings)


def as_detector(
    model: Model,
    precision: Precision = "fp32",
    device: str | int | None = None,
    settings: DetectorSettings = NO_SETTINGS,
    keep_pytorch: bool = False,
) -> Detector:
    """Like `load`, but with the settings in one object, as a config has them.

    A `Detector` is returned unchanged, provided that it already uses these settings. For
    `keep_pytorch`, see `LoadOptions`.
    """
    options = LoadOptions(
        precision, None if device is None else str(device), settings, keep_pytorch
    )
    with blaming(model_source(model)):
        if precision not in get_args(Precision):
            raise ModelError(f"the precision must be fp32, bf16 or fp16, not {precision!r}")
        if isinstance(model, Detector):
            _check_already_applied(options, model)
            return model
        if isinstance(model, str | os.PathLike):
            return _load_file(os.fspath(model), options)
        return _load_object(model, options)


def model_source(model: Model) -> str:
    """Return the name of a model for messages and reports, without loading it."""
    if isinstance(model, str | os.PathLike):
        return os.fspath(model)
    return model.source if isinstance(model, Detector) else f"a {type(model).__name__} object"


def _check_already_applied(options: LoadOptions, detector: Detector) -> None:
    if options.precision != "fp32" or options.device is not None:
        raise ModelError(
            "a loaded detector keeps its own precision and device; give them to `load`"
        )
    for key, value in options.settings.differences(detector.settings_in_use).items():
        raise ModelError(
            f"the detector setting {key}: {value} is required, but this detector was loaded "
            "without it; give it to `load`"
        )


def _load_file(source: str, options: LoadOptions) -> Detector:
    detector = _load_named(parse_model(source), options)
    detector.source, detector.settings = source, options.settings
    return detector


def _load_named(name: ModelName, options: LoadOptions) -> Detector:
    match name.kind:
        case Kind.FACTORY:
            _check_no_runtime(options)
            return _wrap(options.settings, *run_factory(name.path, name.function))
        case Kind.TORCHVISION:
            from detectors.torchvision import load_torchvision

            return load_torchvision(name.function, name.location, options)
        case Kind.HUGGING_FACE:
            from detectors.huggingface import HuggingFace

            return HuggingFace(name.location, options)
        case Kind.CHECKPOINT:
            from detectors.yolo.checkpoint import load_checkpoint

            return load_checkpoint(name.path, options)
        case Kind.ONNX | Kind.OPENVINO:
            from detectors.yolo.openvino_exports import load_ir, load_onnx

            return (load_onnx if name.kind is Kind.ONNX else load_ir)(name.path, options)
        case Kind.TORCHSCRIPT | Kind.TENSORRT:
            from detectors.yolo.backend_exports import load_engine, load_torchscript

            loader = load_torchscript if name.kind is Kind.TORCHSCRIPT else load_engine
            return loader(name.path, options)


def _load_object(model: Any, options: LoadOptions) -> Detector:
    if is_maite_model(model):
        _check_no_runtime(options)
        return _wrap(options.settings, model)
    # Classes are recognised by their module's name, so that no framework has to be imported.
    # A user's subclass of `YOLO` is not taken for one, since its own `predict` would not be run.
    if type(model).__module__.startswith("ultralytics."):
        from detectors.yolo.objects import copy_ultralytics, with_overrides

        if isinstance(export := getattr(model, "model", None), str | Path):
            return _load_file(str(export), with_overrides(model, options))
        return copy_ultralytics(model, options)
    if any(
        base.__module__.startswith("torchvision.models.detection") for base in type(model).__mro__
    ):
        from detectors.torchvision import copy_torchvision

        return copy_torchvision(model, options)
    _check_no_runtime(options)
    return _wrap(options.settings, model)


def _wrap(
    settings: DetectorSettings, model: Any, source_hash: str = "", files: Sequence[str] = ()
) -> Wrapped:
    if is_maite_model(model):
        return WrappedMaite(model, settings, source_hash, files)
    settings.applied_to(NO_SETTINGS)
    return Wrapped(model, source_hash, files)


def _check_no_runtime(options: LoadOptions) -> None:
    if options.precision != "fp32" or options.device is not None:
        raise ModelError("a factory or a detector object sets its own precision and device")
