"""The feature maps of one image under many masks, computing each distinct position only once.

A mask changes only the positions whose receptive field it touches. So under a set of masks, a
position that one of them does not touch has the same value as without that mask. Only the
positions that all of them touch are computed.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from certify.art.masking.kernels import Kernel, RowNumbers
from certify.art.masking.layers import Values
from detectors.boxes import Ints

Flags = NDArray[np.bool_]

_PADDING = 0  # the row of zeros in every table


def new_tables(kernels: Sequence[Kernel], sides: Sequence[int], images: int) -> list[Values]:
    """Return a table for each kernel's output, with room for this many whole maps.

    Most rows are never written, so they take no memory.
    """
    tables = []
    for kernel, side in zip(kernels, sides, strict=True):
        # Each of the three steps (no mask, one, two) may end with a batch that is not full.
        tiles = images * math.ceil(side / kernel.tile) ** 2 + 3 * kernel.batch
        tables.append(np.zeros((1 + tiles * kernel.tile**2, kernel.channels), np.float32))
    return tables


class _Map:
    """One layer's output, as a table of rows and the row number of each position.

    Attributes:
        lines: Which rows and columns of positions each mask touches: (masks, 2, side).
        table: The values. Those after the first `kept` rows belong to the current batch only.
        plain: The row numbers without a mask, where some mask needs them: (1, side, side).
        single: The row numbers under each mask: (masks, side, side).
    """

    plain: RowNumbers
    single: RowNumbers

    def __init__(self, lines: Flags, table: Values) -> None:
        self.lines, self.table, self.side = lines, table, lines.shape[2]
        self.touched: Flags = lines[:, 0, :, None] & lines[:, 1, None, :]
        self.kept = 1

    def paired(self, pairs: Ints) -> tuple[RowNumbers, Flags]:
        """Return the row numbers under pairs of masks, and where they are not yet right."""
        first, second = pairs.T
        by_first = self.touched[first]
        rows = np.where(by_first, self.single[first], self.single[second])
        return rows, by_first & self.touched[second]


class FeatureMaps:
    """A network's feature maps for one image.

    Attributes:
        alone: The mean of the last map under each single mask: (masks, channels).
    """

    def __init__(
        self,
        kernels: Sequence[Kernel],
        tables: Sequence[Values],
        image: Values,
        grey: Values,
        rects: Ints,
    ) -> None:
        """Compute the maps without a mask, and under each mask.

        Args:
            kernels: The network's layers.
            tables: From `new_tables`. Nothing else may use them while this object exists.
            image: The network's input, of shape (side, side, channels).
            grey: The input's channels under a mask.
            rects: The masks, as rows of `x1 y1 x2 y2`.
        """
        along = np.arange(len(image))
        lines = (rects[:, [1, 0], None] <= along) & (along < rects[:, [3, 2], None])
        pixels = _Map(lines, np.vstack([np.zeros_like(grey), grey, *image]))
        rows = np.arange(1, len(pixels.table), dtype=np.int32)
        pixels.plain = rows[1:].reshape(1, *image.shape[:2])
        pixels.single = np.where(pixels.touched, rows[0], pixels.plain)
        self._kernels, self._maps = kernels, [pixels]
        for kernel, table in zip(kernels, tables, strict=True):
            self._add_map(kernel, table)
        self.alone = self._mean(self._maps[-1].single)

    def paired(self, pairs: Ints) -> Values:
        """Return the mean of the last map under each pair of masks: (pairs, channels)."""
        rows = [self._maps[0].paired(pairs)[0]]  # where the masks overlap, both are grey
        for kernel, output in zip(self._kernels, self._maps[1:], strict=True):
            rows.append(self._completed(kernel, output, rows, *output.paired(pairs)))
        return self._mean(rows[-1])

    def _add_map(self, kernel: Kernel, table: Values) -> None:
        layer, maps = kernel.layer, self._maps
        padded = np.pad(maps[layer.source].lines, [(0, 0), (0, 0), (layer.size // 2,) * 2])
        windows = sliding_window_view(padded, layer.size, axis=2)[:, :, :: layer.stride]
        lines = np.asarray(windows.any(axis=3))
        if layer.shortcut is not None:
            lines |= maps[layer.shortcut].lines
        output = _Map(lines, table)
        needed = ~np.asarray(output.touched.all(axis=0, keepdims=True))
        plain, single = [each.plain for each in maps], [each.single for each in maps]
        output.plain = self._completed(kernel, output, plain, np.int32(_PADDING), needed)
        output.kept = int(output.plain.max()) + 1
        output.single = self._completed(kernel, output, single, output.plain, output.touched)
        output.kept = max(output.kept, int(output.single.max()) + 1)
        maps.append(output)

    def _completed(
        self,
        kernel: Kernel,
        output: _Map,
        earlier: Sequence[RowNumbers],
        known: RowNumbers | np.int32,
        missing: Flags,
    ) -> RowNumbers:
        """Compute the tiles that hold a missing position, and return all the row numbers."""
        layer, tile, count = kernel.layer, kernel.tile, math.ceil(output.side / kernel.tile)
        wanted = _windows(missing, 0, tile, tile, count).any(axis=(3, 4))
        rows = np.zeros((len(missing), count * tile, count * tile), np.int32)
        result = rows[:, : output.side, : output.side]
        result[:] = known
        if wanted.any():
            read = [(layer.source, layer.size // 2, kernel.window, tile * layer.stride)]
            if layer.shortcut is not None:
                read.append((layer.shortcut, 0, tile, tile))
            inputs = []
            for number, padding, size, step in read:
                windows = _windows(earlier[number], padding, size, step, count)[wanted]
                inputs.append((self._maps[number].table, windows.reshape(len(windows), -1)))
            tiles = rows.reshape(-1, count, tile, count, tile).transpose(2, 4, 0, 1, 3)
            numbers = kernel(inputs, output.table[output.kept :])
            tiles[:, :, wanted] = output.kept + numbers
        return result

    def _mean(self, rows: RowNumbers) -> Values:
        return np.asarray(self._maps[-1].table[rows].mean(axis=(1, 2)))


def _windows(maps: NDArray[Any], padding: int, size: int, step: int, count: int) -> NDArray[Any]:
    """View (n, side, side) maps as (n, count, count, size, size), with zeros outside them."""
    side = maps.shape[1]
    length = max((count - 1) * step + size, padding + side)
    padded = np.full((len(maps), length, length), _PADDING, maps.dtype)
    padded[:, padding : padding + side, padding : padding + side] = maps
    windows = sliding_window_view(padded, (size, size), axis=(1, 2))
    return windows[:, : count * step : step, : count * step : step]
