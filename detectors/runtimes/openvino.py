"""OpenVINO on the CPU: each core runs views of its own, which beats sharing every layer."""

import os
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from detectors.errors import ModelError
from detectors.protocol import Pixels, Precision, versions
from detectors.runtimes import CPUS_VARIABLE, Context, Outputs, Result

# Importing OpenVINO reports to Intel, unless this module is missing.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
import openvino as ov

__all__ = ["OpenVino", "convert", "ov"]

_TYPES = {"fp32": ov.Type.f32, "bf16": ov.Type.bf16, "fp16": ov.Type.f16}
# Kernels are built and kept for each layer and input shape, so this bounds memory. Eight times as
# many save about a tenth of the time on images of mixed sizes, and take over a gigabyte more.
_KERNELS_KEPT = 5_000


class OpenVino:
    """Runs a model whose input is (1, height, width, 3) uint8."""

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
            # Pinned, every worker on a machine would take the same cores.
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
        inputs: Iterable[tuple[Pixels, Context]],
        finish: Callable[[Outputs, Context], Result],
    ) -> list[Result]:
        results: list[Result] = []
        running: deque[Future[Result]] = deque()
        for pixels, context in inputs:
            running.append(self._pool.submit(self._run, pixels, context, finish))
            if len(running) > 4 * self._workers:
                results.append(running.popleft().result())
        return results + [future.result() for future in running]

    def _run(
        self, pixels: Pixels, context: Context, finish: Callable[[Outputs, Context], Result]
    ) -> Result:
        if not hasattr(self._thread, "request"):
            self._thread.request = self._compiled.create_infer_request()
        request = self._thread.request
        request.start_async(pixels[None], share_inputs=True)
        request.wait()
        return finish([tensor.data[0] for tensor in request.output_tensors], context)


def convert(network: Any, example: Any) -> Any:
    """Trace a torch module of (1, height, width, 3) uint8, leaving height and width free."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ov.convert_model(
            network, example_input=example, input=[([1, -1, -1, 3], ov.Type.u8)]
        )
