"""Ultralytics `.pt` checkpoints."""

from pathlib import Path
from typing import Any

from detectors.errors import ModelError
from detectors.protocol import LoadOptions
from detectors.yolo.library import downloads, hashed_copy, tasks
from detectors.yolo.native import build_detector
from detectors.yolo.traced import TracedYolo

_FROM_YOLOV5 = (
    "this checkpoint was made with the YOLOv5 repository or one derived from it, and the "
    "ultralytics package cannot read it. Load it with that repository's code in a file.py:factory "
    "(see docs/models.md), or train the model with the ultralytics package"
)
_FOREIGN = (
    "not a readable Ultralytics checkpoint (for torchvision weights, give torchvision:NAME@FILE)"
)


def load_checkpoint(path: Path, options: LoadOptions) -> TracedYolo:
    """Load a checkpoint as a detector."""
    return build_detector(*read_model(path), options)


def read_model(path: Path) -> tuple[Any, str]:
    """Return the PyTorch module in a checkpoint, and the hash of the file.

    Raises:
        ModelError: If the file is missing or is not an Ultralytics checkpoint.
    """
    with hashed_copy(find_weights(path)) as (copy, weights):
        try:
            model, _ = tasks.load_checkpoint(copy)
        except (TypeError, KeyError, AttributeError) as error:
            if "TorchScript" in str(error):
                raise ModelError("this is a TorchScript file; name it *.torchscript") from error
            raise ModelError(_FROM_YOLOV5 if "YOLOv5" in str(error) else _FOREIGN) from error
    if not isinstance(model, tasks.BaseModel):
        # Inside the YOLOv5 repository, its classes can be imported and the file does load.
        raise ModelError(_FROM_YOLOV5 if type(model).__module__ == "models.yolo" else _FOREIGN)
    return model, weights


def find_weights(path: Path) -> Path:
    """Return the file, after downloading it if it is missing and Ultralytics publishes it.

    Raises:
        ModelError: If there is no such file and it cannot be downloaded.
    """
    if path.is_file():
        return path
    name = str(path if path.suffix else path.with_suffix(".pt"))
    if name not in downloads.GITHUB_ASSETS_NAMES:
        raise ModelError("no such file")
    if not (fetched := Path(downloads.attempt_download_asset(name))).is_file():
        raise ModelError("no such file, and the download from Ultralytics failed")
    return fetched
