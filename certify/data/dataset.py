"""A labelled dataset, whatever its format."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple

Box = tuple[float, float, float, float]
# A `difficult` object excuses one box that matches it; a `region` excuses any box inside it.
Kind = Literal["object", "difficult", "region"]


class Label(NamedTuple):
    name: str | None  # None for a region that applies to every class
    box: Box
    kind: Kind = "object"


@dataclass(frozen=True)
class Sample:
    name: str
    path: str
    width: int
    height: int
    labels: list[Label]  # in upright pixels, clipped to the image
    labels_missing: bool = False


@dataclass(frozen=True)
class Dataset:
    format: str
    source: str
    split: str | None
    classes: list[str]
    samples: list[Sample]  # by name
    notes: list[str]  # what the reader chose or left out

    def count(self) -> Counter[str]:
        """Objects by class, without the ignored ones."""
        return Counter(
            str(label.name)
            for sample in self.samples
            for label in sample.labels
            if label.kind == "object"
        )
