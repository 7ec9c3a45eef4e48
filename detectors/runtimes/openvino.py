"""OpenVINO on the CPU. Each core runs its own views, which is faster than sharing each layer."""

import os
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from detectors.errors import ModelError
from detectors.protocol import Precision, versions
from detectors.runtimes import CPUS_VARIABLE, Context, Image, Outputs, Result

# OpenVINO sends usage data to Intel on import, unless this module cannot be imported.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
import openvino as ov

__all__ = ["OpenVino", "convert", "ov"]

_TYPES = {"fp32": ov.Type.f32, "bf16": ov.Type.bf16, "fp16": ov.Type.f16}
# A kernel is cached for each layer and input shape, so this limits memory. On images of mixed
# sizes, a cache eight times as large is about 10% faster but needs over 1 GB more.
_KERNELS_KEPT = 5_000


class OpenVino:
    """A `Runtime` for an OpenVINO model whose input is a batch of one image."""

    name = "openvino"

    def __init__(self, model: Any, precision: Precision) -> None:
        core = ov.Core()
        self.device: str = core.get_property("CPU", "FULL_DEVICE_NAME").strip()
        self.libraries = versions("openvino")
        settings = {
            "INFERENCE_PRECISION_HINT": _TYPES[precision],
            "PERFORMANCE_HINT": "THROUGHPUT",
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
            "CPU_RUNTIME_CACHE_CAPACITY": _KERNELS_KEPT,
        }
        if cpus := os.environ.get(CPUS_VARIABLE):
            # With pinning, all workers on a machine would use the same cores.
            settings |= {"INFERENCE_NUM_THREADS": int(cpus), "ENABLE_CPU_PINNING": False}
        capabilities = core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        if precision.upper() not in capabilities:
            raise ModelError(f"this CPU ({self.device}) cannot compute in {precision}")
        self._compiled = core.compile_model(model, "CPU", settings)
        self._workers = int(self._compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS"))
        self._pool = ThreadPoolExecutor(self._workers)
        self._thread = threading.local()

    def map(
        self,
        inputs: Iterable[tuple[Image, Context]],
        finish: Callable[[Outputs, Context], Result],
    ) -> list[Result]:
        """See `Runtime.map`."""
        results: list[Result] = []
        running: deque[Future[Result]] = deque()
        for pixels, context in inputs:
            running.append(self._pool.submit(self._run, pixels, context, finish))
            if len(running) > 4 * self._workers:
                results.append(running.popleft().result())
        return results + [future.result() for future in running]

    def _run(
        self, pixels: Image, context: Context, finish: Callable[[Outputs, Context], Result]
    ) -> Result:
        if not hasattr(self._thread, "request"):
            self._thread.request = self._compiled.create_infer_request()
        request = self._thread.request
        request.start_async(pixels[None], share_inputs=True)
        request.wait()
        return finish([tensor.data[0] for tensor in request.output_tensors], context)


def convert(network: Any, example: Any, shape: tuple[int, ...]) -> Any:
    """Convert a PyTorch module for inputs of this shape, in which -1 stands for any length."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        kind = ov.Type(example.numpy().dtype)
        return ov.convert_model(network, example_input=example, input=[(list(shape), kind)])
