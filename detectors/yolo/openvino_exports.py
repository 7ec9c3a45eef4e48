"""Ultralytics ONNX exports, run as they are."""

import ast
import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from detectors.detections import Detections
from detectors.errors import ModelError
from detectors.protocol import Precision
from detectors.runtimes import Outputs
from detectors.runtimes.openvino import OpenVino, ov
from detectors.yolo.detector import MAX_BOXES, Yolo, suppress
from detectors.yolo.letterbox import Letterbox


def load_onnx(path: Path, precision: Precision, device: str | None) -> Yolo:
    if not path.is_file():
        raise ModelError("no such file")
    if precision != "fp32" or device not in (None, "cpu"):
        raise ModelError("an ONNX export runs on the CPU in fp32, since it decodes its own boxes")
    try:
        model = ov.Core().read_model(path, config={"ENABLE_MMAP": False})
    except RuntimeError as error:
        raise ModelError("not a readable ONNX model") from error
    # The weights as loaded are hashed too, since they may lie in other files.
    weights = hashlib.sha256(path.read_bytes())
    for node in model.get_ordered_ops():
        if node.get_type_name() == "Constant":
            weights.update(node.data.tobytes())
    if not model.has_rt_info(["framework", "names"]):
        raise ModelError("not an Ultralytics export; wrap it in a file.py:factory")
    metadata = {key: value.astype(str) for key, value in model.get_rt_info()["framework"].items()}
    if metadata["task"] not in ("detect", "segment", "pose") or "DETR" in metadata["description"]:
        raise ModelError(
            f"this is a {metadata['task']} export; YOLO detect, segment and pose models are taken"
        )
    names = ast.literal_eval(metadata["names"])
    height, width = ast.literal_eval(metadata["imgsz"])
    free_shape = model.input().partial_shape[2].is_dynamic
    final = metadata.get("end2end") == "True" or ast.literal_eval(metadata.get("args", "{}")).get(
        "nms"
    )
    return Yolo(
        names=[str(names[label]) for label in range(len(names))],
        weights=weights.hexdigest(),
        precision=precision,
        letterbox=Letterbox(width, height, int(metadata["stride"]) if free_shape else None),
        runtime=OpenVino(_taking_one_image(model), precision),
        decode=_final_boxes if final else _Candidates(len(names)),
        libraries={},
    )


def _taking_one_image(model: Any) -> Any:
    """Put Ultralytics' pre-processing in front, and keep the box output alone."""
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


def _final_boxes(outputs: Outputs, floor: float) -> Detections:
    rows = outputs[0]
    return (
        Detections.of(rows[:, :4], rows[:, 4], rows[:, 5])
        .above(floor)
        .best_first()
        .take(slice(MAX_BOXES))
    )


@dataclass(frozen=True)
class _Candidates:
    classes: int

    def __call__(self, outputs: Outputs, floor: float) -> Detections:
        best = outputs[0][4 : 4 + self.classes].max(axis=0)
        rows = outputs[0][:, best > np.float64(floor)].T.astype(np.float64)
        centres, half, scores = rows[:, :2], rows[:, 2:4] / 2, rows[:, 4 : 4 + self.classes]
        boxes = np.hstack([centres - half, centres + half])
        return suppress(Detections(boxes, scores.max(axis=1), scores.argmax(axis=1)))
