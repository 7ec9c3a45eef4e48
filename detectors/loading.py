"""From what users type as MODEL to a detector."""

import os
import re
from pathlib import Path
from typing import get_args

from detectors.errors import ModelError, blaming
from detectors.factory import Wrapped, load_factory
from detectors.protocol import Detector, PlainDetector, Precision

Model = str | os.PathLike[str] | Detector | PlainDetector
FACTORY = re.compile(r"(.+\.py):(\w+)")


def load(
    model: str | os.PathLike[str], precision: Precision = "fp32", device: str | None = None
) -> Detector:
    """Load `best.pt`, `model.onnx`, `torchvision:NAME[@WEIGHTS]`, `hf:REPO` or `file.py:factory`.

    `device` is `cpu`, `cuda` or `cuda:N`; the default is CUDA where there is one.
    """
    spec = os.fspath(model)
    with blaming(spec):
        detector = _load(spec, precision, device)
    detector.source = spec
    return detector


def as_detector(model: Model) -> Detector:
    """Accept a name, a loaded detector, or an object like those that a factory returns."""
    if isinstance(model, str | os.PathLike):
        return load(model)
    return model if isinstance(model, Detector) else Wrapped(model)


def is_yolo(spec: str) -> bool:
    return spec.lower().endswith(".pt") or bool(re.fullmatch(r"yolo[\w-]+", spec))


def _load(spec: str, precision: Precision, device: str | None) -> Detector:
    if precision not in get_args(Precision):
        raise ModelError(f"precision {precision!r} is not fp32, bf16 or fp16")
    if factory := FACTORY.fullmatch(spec):
        if precision != "fp32" or device is not None:
            raise ModelError("a factory sets its own precision and device")
        return load_factory(Path(factory[1]).expanduser(), factory[2])
    if spec.startswith("torchvision:"):
        from detectors.torchvision import load_torchvision

        return load_torchvision(spec.removeprefix("torchvision:"), precision, device)
    if spec.startswith("hf:"):
        from detectors.huggingface import HuggingFace

        return HuggingFace(spec.removeprefix("hf:"), precision, device)
    path = Path(spec).expanduser()
    if path.suffix.lower() == ".onnx":
        from detectors.yolo.openvino_exports import load_onnx

        return load_onnx(path, precision, device)
    if is_yolo(spec):
        from detectors.yolo.checkpoint import load_checkpoint

        return load_checkpoint(path, precision, device)
    raise ModelError(
        "not a model: give best.pt, model.onnx, torchvision:NAME[@WEIGHTS], "
        "hf:REPO_OR_FOLDER or file.py:factory"
    )
