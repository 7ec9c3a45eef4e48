"""Ultralytics' ONNX and OpenVINO exports, which both run in OpenVINO on the CPU."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from detectors.errors import ModelError
from detectors.protocol import LoadOptions
from detectors.runtimes.openvino import OpenVino, ov
from detectors.yolo.detector import Yolo
from detectors.yolo.exports import Metadata, build_export


def load_onnx(path: Path, options: LoadOptions) -> Yolo:
    """Load an ONNX file as a detector."""
    model, weights = _read(path, options)
    entries = model.get_rt_info()["framework"] if model.has_rt_info(["framework"]) else {}
    metadata = Metadata.of({key: value.astype(str) for key, value in entries.items()})
    return _build(model, weights, metadata, options)


def load_ir(path: Path, options: LoadOptions) -> Yolo:
    """Load an OpenVINO export as a detector, given its folder or its `.xml` file."""
    if path.is_dir():
        found = list(path.glob("*.xml"))
        if len(found) != 1:
            raise ModelError(f"the folder has {len(found)} .xml files; name the model's .xml file")
        (path,) = found
    model, weights = _read(path, options)
    if not (beside := path.with_name("metadata.yaml")).is_file():
        raise ModelError("the file metadata.yaml, which Ultralytics writes beside it, is missing")
    return _build(model, weights, Metadata.of(yaml.safe_load(beside.read_bytes())), options)


def _read(path: Path, options: LoadOptions) -> tuple[Any, str]:
    if not path.is_file():
        raise ModelError("no such file")
    if options.precision != "fp32" or options.device not in (None, "cpu"):
        raise ModelError(
            "ONNX and OpenVINO exports run only on the CPU, and only in fp32 because they compute "
            "their own box coordinates"
        )
    try:
        model = ov.Core().read_model(path, config={"ENABLE_MMAP": False})
    except RuntimeError as error:
        raise ModelError("not a readable ONNX or OpenVINO model") from error
    # The loaded weights are hashed too, because they may be stored in other files.
    weights = hashlib.sha256(path.read_bytes())
    for node in model.get_ordered_ops():
        if node.get_type_name() == "Constant":
            weights.update(node.data.tobytes())
    return model, weights.hexdigest()


def _build(model: Any, weights: str, metadata: Metadata, options: LoadOptions) -> Yolo:
    # The model itself says this reliably. Older metadata does not.
    metadata.args.dynamic = model.input().partial_shape[2].is_dynamic
    runtime = OpenVino(_taking_one_image(model), options.precision)
    return build_export(metadata, weights, runtime, options.precision, options.settings)


def _taking_one_image(model: Any) -> Any:
    """Put Ultralytics' pre-processing in front of the model, and keep only its box output."""
    ops = ov.opset13
    original = model.get_parameters()[0]
    batch, _, height, width = original.partial_shape
    pixels = ops.parameter(
        ov.PartialShape([ov.Dimension(1), height, width, ov.Dimension(3)]), np.uint8
    )
    planes = ops.transpose(ops.convert(pixels, np.float32), [0, 3, 1, 2])
    scaled = ops.convert(ops.divide(planes, np.float32(255)), original.element_type)
    # A fixed batch is filled with copies, never with other views.
    copies = batch.get_length() if batch.is_static else 1
    original.output(0).replace(ops.tile(scaled, [copies, 1, 1, 1]).output(0))
    boxes = ops.convert(model.get_results()[0].input_value(0), np.float32)
    return ov.Model([boxes], [pixels])
