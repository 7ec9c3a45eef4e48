"""The result of comparing two runs, which is also the content of `compare.json`."""

from typing import Literal

from pydantic import Field

from certify.evaluation.model import Box, ByLocation, Clean, Part
from certify.proof.threat import Location


class Change(Part):
    """How certified recall differs at one location, over the objects with a verdict in both runs.

    Attributes:
        total: How many objects that is.
        a: How many of them run A certifies.
        b: How many of them run B certifies.
        gained: How many only B certifies.
        lost: How many only A certifies.
        difference: B's certified recall minus A's, as a fraction. None if `total` is 0.
        interval: The paired 95% interval for the difference.
    """

    total: int
    a: int
    b: int
    gained: int
    lost: int
    difference: float | None
    interval: tuple[float, float]


class ChangedObject(Part):
    """An object whose verdicts differ, with the locations that B gained and lost."""

    image: str
    name: str = Field(serialization_alias="class", validation_alias="class")
    box: Box
    gained: list[Location]
    lost: list[Location]


class ComparedRun(Part):
    """One of the two runs.

    Attributes:
        run: The name of its folder.
        model: The name of its model.
        weights: The SHA-256 of the model's weights.
        claim: Its report's statement, which names the threat and the objects that count.
        defended: Its precision and recall without a patch.
        seconds_per_frame: The median time of the defended detector and its guard.
    """

    run: str
    model: str
    weights: str
    claim: str
    defended: Clean
    seconds_per_frame: float


class Comparison(ByLocation[Change]):
    """The result of `compare`. Its `far`, `close`, `over` and `anywhere` are each a `Change`.

    Attributes:
        a: The first run.
        b: The second run.
        differences: Each setting that differs, with A's value and B's.
        warnings: Reasons to doubt that the comparison is fair.
        resampled: What the intervals resample.
        samples: How many independent samples that gives.
        by_attribute: The changes for each class, range of height, and value of other keys.
        objects: Every object whose verdicts differ.
    """

    format: Literal[1] = Field(default=1, repr=False)
    a: ComparedRun = Field(repr=False)
    b: ComparedRun = Field(repr=False)
    differences: dict[str, tuple[str, str]]
    warnings: list[str]
    resampled: Literal["images", "clips"]
    samples: int
    by_attribute: dict[str, dict[str, ByLocation[Change]]] = Field(repr=False)
    objects: list[ChangedObject] = Field(repr=False)
