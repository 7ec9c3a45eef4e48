"""What all Ultralytics exports have in common: their metadata and the layouts of their output."""

import ast
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from detectors.errors import ModelError
from detectors.revisions import adapter_revision
from detectors.runtimes import Runtime
from detectors.settings import DetectorSettings
from detectors.yolo.detector import MAX_BOXES, NMS_IOU, Decode, Origin, Yolo, input_size
from detectors.yolo.letterbox import GREY, Letterbox
from detectors.yolo.rows import CandidateColumns, DetrRows, final_rows

# ONNX stores every value as text.
_Parsed = BeforeValidator(
    lambda value: ast.literal_eval(value) if isinstance(value, str) else value
)
_FINEST_STRIDE = 8


class _Arguments(BaseModel):
    nms: bool | None = None
    dynamic: bool = False


class Metadata(BaseModel):
    """What Ultralytics records in an export. Older versions leave out the optional keys."""

    task: str
    names: Annotated[dict[int, Any], _Parsed]
    imgsz: Annotated[tuple[int, int], _Parsed]
    stride: int
    channels: int = 3
    head: str = ""
    end2end: bool = False
    args: Annotated[_Arguments, _Parsed] = Field(default_factory=_Arguments)

    @staticmethod
    def of(entries: Mapping[str, Any] | None) -> "Metadata":
        """Validate an export's metadata.

        Raises:
            ModelError: If it is not from Ultralytics, or not of a supported task.
        """
        try:
            metadata = Metadata.model_validate(entries)
        except ValidationError as error:
            raise ModelError(
                "it has no metadata from the ultralytics package; export it with that package, or "
                "load it in a file.py:factory"
            ) from error
        if metadata.task not in ("detect", "segment", "pose"):
            raise ModelError(
                f"{metadata.task} exports are not supported; use a detect, segment or pose model"
            )
        if metadata.channels != 3:
            raise ModelError("only models for three-channel (RGB) images are supported")
        return metadata


def build_export(
    metadata: Metadata, weights: str, runtime: Runtime, precision: str, given: DetectorSettings
) -> Yolo:
    """Build a detector from an export. It is run once, to see how its output is laid out.

    Args:
        metadata: The export's metadata.
        weights: The hash that identifies the export.
        runtime: Runs the export, and returns its box output.
        precision: The number format in which the runtime computes.
        given: The user's settings.

    Raises:
        ModelError: If the output's layout is unknown, or if a setting cannot be applied.
    """
    height, width = metadata.imgsz
    grey = np.full((height, width, 3), GREY, np.uint8)
    (output,) = runtime.map([(grey, None)], lambda outputs, _: outputs[0].copy())
    decode = _decoder(output, metadata)
    own = DetectorSettings.of(imgsz=metadata.imgsz, max_det=MAX_BOXES)
    adjustable = {"max_det", "imgsz"} if metadata.args.dynamic else {"max_det"}
    if isinstance(decode, CandidateColumns):
        own = own.updated(DetectorSettings(nms_iou=NMS_IOU, agnostic_nms=False, nms_free=False))
        adjustable |= {"nms_iou", "agnostic_nms"}
    elif decode is final_rows:
        own = own.updated(DetectorSettings(nms_free=not metadata.args.nms))
    settings = given.applied_to(own, adjustable)
    width, height = input_size(settings, metadata.stride)
    letterbox = Letterbox(width, height, metadata.stride if metadata.args.dynamic else None)
    if isinstance(decode, DetrRows):
        letterbox, decode = Letterbox(width, height, None, stretch=True), DetrRows(width, height)
    elif settings.nms_free:
        letterbox = replace(letterbox, least_cells=_cells_for(len(output), metadata.stride))
    names = [str(metadata.names[label]) for label in range(len(metadata.names))]
    origin = Origin(names, weights, own, adapter_revision("export"))
    return Yolo(origin, settings, precision, letterbox, runtime, decode)


def _decoder(output: NDArray[np.float32], metadata: Metadata) -> Decode:
    """Go by the output itself, as Ultralytics does, because older metadata does not say."""
    classes, (height, width) = len(metadata.names), metadata.imgsz
    if output.ndim == 2:
        rows, columns = output.shape
        if metadata.args.nms:
            return final_rows
        # RT-DETR gives shares of the input's size, where YOLO gives pixels.
        if metadata.head == "RTDETRDecoder" or 0 < np.abs(output[:, :4]).max() <= 1:
            if columns == 6 and (output[:, 5] == output[:, 5].round()).all():
                return DetrRows(width, height)
            raise ModelError(
                "this RT-DETR export is from an older version of Ultralytics; export it again, or "
                "give the .pt file"
            )
        if columns == 6 or metadata.end2end:
            return final_rows
        if rows == 4 + classes or (rows > 4 + classes and metadata.task != "detect"):
            return CandidateColumns(classes)
    raise ModelError(
        f"its output has the shape {output.shape}, which is not a known layout for {classes} "
        "classes; load it in a file.py:factory"
    )


def _cells_for(boxes: int, stride: int) -> int:
    """An NMS-free export selects a fixed number of anchors, and fails on an input with fewer."""
    levels = int(math.log2(stride / _FINEST_STRIDE)) + 1
    anchors_per_cell = sum(4**level for level in range(levels))
    return math.ceil(boxes / max(anchors_per_cell, 1))
