"""Ultralytics `.pt` checkpoints."""

import hashlib
import math
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from detectors.errors import ModelError
from detectors.protocol import Precision, versions
from detectors.runtimes.torch import choose_device, fastest_runtime
from detectors.yolo.letterbox import Letterbox
from detectors.yolo.network import RawDecoder, RawNetwork
from detectors.yolo.traced import TracedYolo

# Read on import. Without them Ultralytics sends usage events and installs packages.
os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
from ultralytics.nn import tasks
from ultralytics.utils import checks, downloads

checks.AUTOINSTALL = False  # in case the caller imported Ultralytics first

_HEADS = {"Detect", "v10Detect", "Segment", "Segment26", "Pose", "Pose26"}


def load_checkpoint(path: Path, precision: Precision, device: str | None) -> TracedYolo:
    model, weights = read_model(path)
    head = model.model[-1]
    stride = max(int(head.stride.max()), 32)
    sides = (
        model.args["imgsz"]
        if isinstance(model.args["imgsz"], list | tuple)
        else [model.args["imgsz"]]
    )
    height, width = (math.ceil(side / stride) * stride for side in (sides[0], sides[-1]))
    network = RawNetwork(model).eval()
    return TracedYolo(
        network,
        head.stride.tolist(),
        names=[str(model.names[label]) for label in range(len(model.names))],
        weights=weights,
        precision=precision,
        letterbox=Letterbox(width, height, stride),
        runtime=fastest_runtime(
            network, (4 * stride, 6 * stride), precision, choose_device(device)
        ),
        decode=RawDecoder(head.stride.tolist(), bool(head.end2end)),
        libraries=versions("ultralytics", "torch", "scipy"),
    )


def read_model(path: Path) -> tuple[Any, str]:
    """The network as Ultralytics' `predict` would run it, and the hash of its file."""
    with tempfile.TemporaryDirectory() as folder:
        # A private copy is sure to be what was hashed, and Ultralytics rewrites some file names.
        copy = shutil.copyfile(find_weights(path), Path(folder, "weights.pt"))
        weights = hashlib.sha256(copy.read_bytes()).hexdigest()
        try:
            model, _ = tasks.load_checkpoint(copy)
        except (TypeError, KeyError, AttributeError) as error:
            raise ModelError(
                "not a readable Ultralytics checkpoint "
                "(for torchvision weights, give torchvision:NAME@FILE)"
            ) from error
    head = type(model.model[-1]).__name__ if isinstance(model, tasks.BaseModel) else "foreign"
    if head not in _HEADS:
        kind = {"Classify": "classifier", "OBB": "oriented-box", "OBB26": "oriented-box"}
        raise ModelError(
            f"this is a {kind.get(head, head)} model; YOLO detect, segment "
            "and pose models are taken"
        )
    if model.yaml.get("channels", 3) != 3:
        raise ModelError("only models of three-channel (RGB) images are taken")
    if model.end2end:
        model.end2end = False  # as `predict` does, prefer the head with NMS where there are both
    return model.fuse(verbose=False).requires_grad_(False), weights


def find_weights(path: Path) -> Path:
    if path.is_file():
        return path
    name = str(path if path.suffix else path.with_suffix(".pt"))
    if name not in downloads.GITHUB_ASSETS_NAMES:
        raise ModelError("no such file")
    if not (fetched := Path(downloads.attempt_download_asset(name))).is_file():
        raise ModelError("no such file, and the download from Ultralytics failed")
    return fetched
