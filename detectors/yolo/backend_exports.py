"""TorchScript and TensorRT exports, which run in Ultralytics' own back ends.

Only the network runs there. Resizing and NMS are done as for any other model.
"""

import importlib
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import torch

from detectors.errors import ModelError
from detectors.protocol import LoadOptions, versions
from detectors.runtimes import Context, Image, Outputs, Result
from detectors.runtimes.torch import TorchSession, device_name
from detectors.yolo.detector import Yolo
from detectors.yolo.exports import Metadata, build_export
from detectors.yolo.library import autobackend, hashed_copy
from detectors.yolo.network import to_planes


def load_torchscript(path: Path, options: LoadOptions) -> Yolo:
    """Load a TorchScript export as a detector."""
    if options.precision != "fp32":
        raise ModelError(
            "a TorchScript export runs only in fp32, because it computes its own box coordinates"
        )
    runtime = _Backend("torchscript", path, TorchSession(options.device))
    return build_export(runtime.metadata, runtime.weights, runtime, "fp32", options.settings)


def load_engine(path: Path, options: LoadOptions) -> Yolo:
    """Load a TensorRT engine as a detector. This has not been tested on a GPU."""
    if options.precision != "fp32":
        raise ModelError("a TensorRT engine keeps the precision that it was built with")
    session = TorchSession(options.device)
    if session.device.type != "cuda":
        raise ModelError("a TensorRT engine needs a CUDA device")
    try:
        tensorrt = importlib.import_module("tensorrt")
    except ImportError as error:  # Ultralytics would try to install it
        raise ModelError("a TensorRT engine needs the tensorrt package; install it") from error
    runtime = _Backend("tensorrt", path, session)
    runtime.libraries["tensorrt"] = tensorrt.__version__
    precision = "the engine's own"
    return build_export(runtime.metadata, runtime.weights, runtime, precision, options.settings)


class _Backend:
    """A `Runtime` that runs one view per call. Ultralytics fills a fixed batch with zeros."""

    def __init__(self, name: str, path: Path, session: TorchSession) -> None:
        if not path.is_file():
            raise ModelError("no such file")
        self.name, self.device = name, device_name(session.device)
        self.libraries = session.libraries | versions("ultralytics", "torchvision")
        self._session = session
        self._lock = threading.Lock()  # TensorRT reuses its output buffers
        with hashed_copy(path) as (copy, self.weights):
            try:
                self._backend = autobackend.AutoBackend(str(copy), session.device, verbose=False)
            except (RuntimeError, AttributeError) as error:
                raise ModelError(f"not a readable {name} model on this machine") from error
        self.metadata = Metadata.of(self._backend.metadata)
        # TorchScript optimises its graph during the first calls, which can change the last digits.
        blank = np.zeros((*self.metadata.imgsz, 3), np.uint8)
        self.map([(blank, None)] * 2, lambda *_: None)

    def map(
        self,
        inputs: Iterable[tuple[Image, Context]],
        finish: Callable[[Outputs, Context], Result],
    ) -> list[Result]:
        """See `Runtime.map`."""
        with self._lock, self._session.inference():
            return [finish(self._run(pixels), context) for pixels, context in inputs]

    def _run(self, pixels: Image) -> Outputs:
        planes = to_planes(torch.from_numpy(pixels[None]).to(self._session.device))
        output = self._backend(planes.contiguous())
        boxes = output[0] if isinstance(output, list) else output
        return [boxes[0].float().cpu().numpy()]
