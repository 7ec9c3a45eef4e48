"""A labelled dataset, whatever its format."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Box = tuple[float, float, float, float]
# A `difficult` object excuses one box that matches it; a `region` excuses any box inside it.
Kind = Literal["object", "difficult", "region"]
Value = bool | int | float | str
# Many objects may share one of these, so it is never changed in place.
Attributes = dict[str, Value]
NO_ATTRIBUTES: Attributes = {}


class Label(NamedTuple):
    """One labelled object or region. Stored runs hold these fields by position.

    Attributes:
        name: The class, or None for an ignored label that applies to every class.
        box: The corners `(x1, y1, x2, y2)`.
        kind: "object" if the label counts. The other kinds are ignored.
        id: The annotation's id or, if the format has none, its position among the image's labels.
        attributes: What else the label file says about the object, such as its occlusion.
    """

    name: str | None
    box: Box
    kind: Kind = "object"
    id: int | str | None = None
    attributes: Attributes = NO_ATTRIBUTES


@dataclass(frozen=True)
class Sample:
    """One image and its labels.

    Attributes:
        name: The file name, with as many parent folders as are needed to make it unique.
        path: The absolute path of the image file.
        width: The width of the upright image, in pixels.
        height: The height of the upright image, in pixels.
        labels: The labels in pixels of the upright image, clipped to its borders.
        labels_missing: Whether the image should have a label file and has none.
        attributes: What is known about the image, such as the weather.
        clip: The video that the image is a frame of. Frames of one clip are not independent.
        frame: The number of the frame within its clip, if the labels state it.
    """

    name: str
    path: str
    width: int
    height: int
    labels: list[Label]
    labels_missing: bool = False
    attributes: Attributes = field(default_factory=dict)
    clip: str | None = None
    frame: int | None = None


@dataclass(frozen=True)
class Dataset:
    """One split of a labelled dataset.

    Attributes:
        format: The name of the label format, such as "COCO".
        source: The file or folder that was read.
        split: The name of the split, or None if the dataset has no splits.
        classes: All class names, including those that are declared but have no objects.
        samples: The images, sorted by name.
        notes: Sentences for the user about what the reader chose, adjusted or left out.
    """

    format: str
    source: str
    split: str | None
    classes: list[str]
    samples: list[Sample]
    notes: list[str]

    def count(self) -> Counter[str]:
        """Count the objects of each class, leaving out the ignored ones."""
        return Counter(
            str(label.name)
            for sample in self.samples
            for label in sample.labels
            if label.kind == "object"
        )
