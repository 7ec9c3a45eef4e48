"""Building a detector from an Ultralytics PyTorch model, as its `predict` would run it."""

from dataclasses import replace
from typing import Any

from detectors.errors import ModelError
from detectors.fingerprints import runs_only_library_code
from detectors.protocol import LoadOptions, versions
from detectors.revisions import adapter_revision
from detectors.runtimes.torch import choose_device, fastest_runtime
from detectors.settings import DetectorSettings
from detectors.yolo.detector import MAX_BOXES, NMS_IOU, Origin, input_size
from detectors.yolo.letterbox import Letterbox
from detectors.yolo.library import tasks
from detectors.yolo.network import RawDecoder, RawNetwork
from detectors.yolo.prompted import PromptedNetwork, is_prompted
from detectors.yolo.rows import DetrRows
from detectors.yolo.rtdetr import RtDetrNetwork
from detectors.yolo.traced import TracedYolo

_YOLO_HEADS = {
    *("Detect", "v10Detect", "Segment", "Segment26", "Pose", "Pose26"),
    *("WorldDetect", "YOLOEDetect", "YOLOESegment", "YOLOESegment26"),
}
_OTHER_HEADS = {"Classify": "classifier", "OBB": "oriented-box", "OBB26": "oriented-box"}
_LEAST_STRIDE = 32


def build_detector(model: Any, weights: str, options: LoadOptions) -> TracedYolo:
    """Build a detector from a model in evaluation mode. The model is modified.

    Args:
        model: The PyTorch module that an Ultralytics checkpoint holds.
        weights: The hash that identifies the model.
        options: How to run it.

    Raises:
        ModelError: If this kind of model is not supported, or if a setting does not apply to it.
    """
    head = type(model.model[-1]).__name__
    if model.yaml.get("channels", 3) != 3:
        raise ModelError("only models for three-channel (RGB) images are supported")
    if head not in (*_YOLO_HEADS, "RTDETRDecoder"):
        raise ModelError(
            f"{_OTHER_HEADS.get(head, head)} models are not supported; use a detect, segment or "
            "pose model"
        )
    if hasattr(model.model[-1], "lrpc"):
        raise ModelError(
            "a prompt-free YOLOE checkpoint is not supported; use a YOLOE model whose classes "
            "were fixed with set_classes"
        )
    # A checkpoint names its custom layers, but does not hold their code.
    complete = runs_only_library_code(model)
    build = _build_rtdetr if head == "RTDETRDecoder" else _build_yolo
    detector = build(model, weights, options, cached=complete)
    detector.identity = replace(detector.identity, complete=complete)
    return detector


def trained_size(model: Any) -> Any:
    """Return the `imgsz` that `predict` uses for this model by default."""
    return dict(getattr(model, "args", {})).get("imgsz", 640)


def _build_yolo(model: Any, weights: str, options: LoadOptions, cached: bool) -> TracedYolo:
    head = model.model[-1]
    only_nms_free = head.cv2 is None  # fusing a model removes the head that it does not use
    adjustable = {"imgsz", "max_det", "agnostic_nms"}
    if not only_nms_free and getattr(head, "one2one_cv2", None) is not None:
        adjustable.add("nms_free")
        model.end2end = bool(options.settings.nms_free)
    if not head.end2end:
        adjustable.add("nms_iou")
    own = DetectorSettings.of(
        imgsz=trained_size(model),
        nms_iou=None if head.end2end else NMS_IOU,
        max_det=MAX_BOXES,
        agnostic_nms=isinstance(model, tasks.YOLOEModel),
        nms_free=only_nms_free,
    )
    settings = options.settings.applied_to(own, adjustable)
    model = model.fuse(verbose=False).requires_grad_(False)
    network = (PromptedNetwork if is_prompted(model) else RawNetwork)(model).eval()
    stride, device = max(int(head.stride.max()), _LEAST_STRIDE), choose_device(options.device)
    return TracedYolo(
        network,
        _origin(model, weights, own),
        settings,
        options.precision,
        Letterbox(*input_size(settings, stride), stride),
        fastest_runtime(network, (4 * stride, 6 * stride), options.precision, device, cached),
        RawDecoder(network.strides, every_class=head.end2end and not settings.agnostic_nms),
    )


def _build_rtdetr(model: Any, weights: str, options: LoadOptions, cached: bool) -> TracedYolo:
    if options.precision != "fp32":
        raise ModelError("RT-DETR runs only in fp32, because it computes its own box coordinates")
    own = DetectorSettings.of(imgsz=trained_size(model), max_det=MAX_BOXES)
    settings = options.settings.applied_to(own, {"imgsz", "max_det"})
    width, height = input_size(settings, _LEAST_STRIDE)
    network = RtDetrNetwork(model.fuse(verbose=False).requires_grad_(False), width, height).eval()
    return TracedYolo(
        network,
        _origin(model, weights, own),
        settings,
        options.precision,
        Letterbox(width, height, stride=None, stretch=True),
        fastest_runtime(network, (height, width), "fp32", choose_device(options.device), cached),
        DetrRows(width, height),
    )


def _origin(model: Any, weights: str, own: DetectorSettings) -> Origin:
    names = [str(model.names[label]) for label in range(len(model.names))]
    libraries = versions("ultralytics", "torch", "scipy") | adapter_revision("ultralytics")
    return Origin(names, weights, own, libraries)
