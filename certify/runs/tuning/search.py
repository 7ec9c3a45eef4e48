"""Choosing a pair of thresholds for each share of the classes, within a loss of precision."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from certify.proof.threat import LOCATIONS, Location
from certify.runs.tuning.tables import LEVELS, Table
from detectors.boxes import Floats, Ints

Cells = tuple[tuple[int, int], ...]  # for each share, its (inner, edge) places in LEVELS


@dataclass(frozen=True)
class Choice:
    lines: int
    cells: Cells
    loss: float  # points of precision
    recall: Floats  # by location

    @property
    def single_threshold(self) -> bool:
        return len({place for cell in self.cells for place in cell}) == 1

    def thresholds(self) -> list[dict[str, float]]:
        return [
            {"inner_threshold": float(LEVELS[inner]), "edge_threshold": float(LEVELS[edge])}
            for inner, edge in self.cells
        ]


def shortlist(lines: int, tables: list[Table]) -> list[Choice]:
    """Every pair shared by all classes, and the mixes that price a false box alike in each share.

    Trying every mix would fit the tuning images' noise.
    """
    shared = np.argwhere(np.all([table.tried for table in tables], axis=0)).tolist()
    mixes: set[Cells] = {((inner, edge),) * len(tables) for inner, edge in shared}
    true, false = np.sum([table.boxes[0, 0] for table in tables], axis=0)
    precision = true / (true + false)
    for weights, price in product(product((0, 1, 3), repeat=3), np.geomspace(0.1, 300, 70)):
        mixes.add(
            tuple(_best_cell(table, np.array([*weights, 0]), price, precision) for table in tables)
        )
    totals = np.maximum(sum(table.totals for table in tables), 1)
    choices = []
    for cells in sorted(mixes):
        true, false = np.sum(
            [table.boxes[cell] for table, cell in zip(tables, cells, strict=True)], axis=0
        )
        certified = sum(table.certified[cell] for table, cell in zip(tables, cells, strict=True))
        choices.append(
            Choice(lines, cells, 100 * (precision - true / (true + false)), certified / totals)
        )
    return choices


def _best_cell(table: Table, weights: Ints, price: float, precision: float) -> tuple[int, int]:
    cost = table.boxes @ np.array([precision - 1, precision])
    worth = np.where(table.tried, table.certified @ weights - price * cost, -np.inf)
    inner, edge = np.unravel_index(worth.argmax(), worth.shape)
    return int(inner), int(edge)


def choose(
    choices: list[Choice], max_loss: float, objective: Location | None
) -> tuple[Choice, Choice]:
    """The best choice, and the best that has one threshold for everything at the first `lines`."""
    affordable = [choice for choice in choices if choice.loss <= max_loss]
    single = max(
        (c for c in affordable if c.single_threshold and c.lines == choices[0].lines),
        key=lambda choice: (choice.recall.sum(), -choice.loss),
    )

    def rank(choice: Choice) -> tuple[float, ...]:
        # Relative gains, so that over counts for as much as far.
        gain = float((choice.recall[:3] / np.maximum(single.recall[:3], 0.01)).sum())
        first = (
            choice.recall[LOCATIONS.index(objective)]
            if objective
            else (choice.recall >= single.recall).all()
        )
        return float(first), gain, -choice.loss, -choice.lines, -len(set(choice.cells))

    return max(affordable, key=rank), single
