"""Computing chosen tiles of one layer's output with OpenVINO, in fp32.

A feature map is a table with one row of channels per position. A kernel is given the row numbers
of each tile's inputs, so it does not matter which image a tile belongs to.
"""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from certify.art.masking.layers import Layer, Values
from certify.art.masking.winograd import TILE, transforms
from certify.errors import InputError
from detectors.runtimes.openvino import ov

RowNumbers = NDArray[np.int32]

_ops = ov.opset13
# By stride: with fewer input channels, Winograd's transforms cost more than it saves.
_WINOGRAD_CHANNELS = {1: 64, 2: 256}
_VALUES_AT_ONCE = 2**20  # limits the memory of a kernel's steps
_FEWEST_TILES = 128
_BATCH_SIZES = 32
# OpenVINO's ReLU turns NaN into 0, which would hide an overflow that PyTorch shows. A layer cannot
# overflow in either of them if its weights and its inputs are within this limit.
LARGEST_VALUE = 1e6


class Kernel:
    """One compiled layer. Several threads may call it at once.

    Attributes:
        layer: What it computes.
        tile: The side of a tile of outputs.
        window: The side of the square of inputs that one tile needs.
        channels: The number of channels in the output.
        batch: The number of tiles that are computed together.
    """

    def __init__(self, layer: Layer, channels: int, callers: int) -> None:
        """Compile a layer whose source has `channels` channels, for `callers` threads."""
        winograd = (
            layer.weight is not None
            and layer.size == 3
            and channels >= _WINOGRAD_CHANNELS[layer.stride]
        )
        self.layer, self.tile = layer, TILE if winograd else 1
        self.window = layer.size + layer.stride * (self.tile - 1)
        self.channels = channels if layer.weight is None else len(layer.weight)
        self.batch = _FEWEST_TILES * max(
            _VALUES_AT_ONCE // (_FEWEST_TILES * self.window**2 * channels), 1
        )
        table, rows = inputs = _table_and_rows(channels)
        if layer.weight is None:
            result = _ops.reduce_max(_ops.gather(table, rows, 0), [1])
        elif winograd:
            result = _ops.add(_winograd(table, rows, layer.weight, layer.stride), layer.bias)
        else:
            result = _ops.add(_direct(table, rows, layer.weight), layer.bias)
        if layer.shortcut is not None:
            inputs += _table_and_rows(self.channels)
            result = _ops.add(result, _ops.gather(inputs[2], _by_position(inputs[3]), 0))
        settings = {
            "INFERENCE_PRECISION_HINT": ov.Type.f32,
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            "NUM_STREAMS": callers,
            "ENABLE_CPU_PINNING": False,
        }
        model = ov.Model([_ops.relu(result) if layer.relu else result], inputs)
        self._compiled, self._thread = ov.compile_model(model, "CPU", settings), threading.local()

    def __call__(self, inputs: Sequence[tuple[Values, RowNumbers]], out: Values) -> RowNumbers:
        """Compute one or more tiles.

        Args:
            inputs: The source's table, with row numbers of shape (tiles, window * window). If the
                layer has a shortcut, then also its table, with rows of (tiles, tile * tile).
            out: The rows that receive the result, starting from the first. There must be room for
                `batch` more tiles than are asked for.

        Returns:
            The row of `out` for each position of each tile: (tile, tile, tiles).

        Raises:
            InputError: If a result is so large that the next layer could overflow.
        """
        if not hasattr(self._thread, "request"):
            self._thread.request = self._compiled.create_infer_request()
        request, tiles, area = self._thread.request, len(inputs[0][1]), self.tile**2
        # OpenVINO builds and keeps code for each batch size, so only a few sizes are used.
        padding = (0, -tiles % (self.batch // _BATCH_SIZES)), (0, 0)
        inputs, numbers = [(table, np.pad(rows, padding)) for table, rows in inputs], []
        for first in range(0, tiles, self.batch):
            given = [x for table, rows in inputs for x in (table, rows[first : first + self.batch])]
            start, stop = first * area, (first + len(given[1])) * area
            request.set_output_tensor(ov.Tensor(out[start:stop], shared_memory=True))
            request.infer(given, share_inputs=True, share_outputs=True)
            lowest = 0 if self.layer.relu else out[start:stop].min()
            if not (lowest >= -LARGEST_VALUE and out[start:stop].max() <= LARGEST_VALUE):
                raise InputError(
                    f"the model's feature maps hold values above {LARGEST_VALUE:g}, so nothing "
                    "can be certified"
                )
            numbers.append(np.arange(start, stop, dtype=np.int32).reshape(self.tile, self.tile, -1))
        return np.concatenate(numbers, axis=2)[..., :tiles]


def _table_and_rows(channels: int) -> list[Any]:
    return [_ops.parameter([-1, channels], np.float32), _ops.parameter([-1, -1], np.int32)]


def _by_position(rows: Any) -> Any:
    return _shaped(_ops.transpose(rows, [1, 0]), -1)


def _shaped(node: Any, *shape: int) -> Any:
    return _ops.reshape(node, shape, special_zero=False)


def _times(left: Any, right: Any) -> Any:
    # OpenVINO would convert a plain array by way of a Python list, which is slow.
    left, right = (_ops.constant(x) if isinstance(x, np.ndarray) else x for x in (left, right))
    return _ops.matmul(left, right, transpose_a=False, transpose_b=False)


def _direct(table: Any, rows: Any, weight: Values) -> Any:
    matrix = np.ascontiguousarray(weight.transpose(2, 3, 1, 0)).reshape(-1, len(weight))
    return _times(_shaped(_ops.gather(table, rows, 0), -1, len(matrix)), matrix)


def _winograd(table: Any, rows: Any, weight: Values, stride: int) -> Any:
    before, weighing, after = (
        np.kron(each, each).astype(np.float32) for each in transforms(stride)
    )
    (outputs, inputs), (terms, positions) = weight.shape[:2], before.shape
    weights = (weighing @ weight.transpose(2, 3, 1, 0).reshape(9, -1)).reshape(terms, inputs, -1)
    windows = _shaped(_ops.gather(table, _by_position(rows), 0), positions, -1)
    products = _times(_shaped(_times(before, windows), terms, -1, inputs), weights)
    return _shaped(_times(after, _shaped(products, terms, -1)), -1, outputs)
