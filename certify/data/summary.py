"""What `certify data` says about a dataset."""

from collections import Counter
from dataclasses import dataclass

from certify.data.attributes import BUILT_IN_KEYS
from certify.data.dataset import Dataset
from certify.data.scope import ObjectTable
from certify.data.selectors import Selector
from certify.data.values import MISSING


@dataclass(frozen=True)
class AttributeSummary:
    """One attribute of the objects or of their images.

    Attributes:
        objects: How many objects have it, themselves or through their image.
        values: Its values or their range, in words.
    """

    objects: int
    values: str


@dataclass(frozen=True)
class Summary:
    """The counts of a dataset. Its fields are those of `certify data --json`.

    Attributes:
        format: The name of the label format.
        split: The split that was read.
        notes: What the reader chose, adjusted or left out.
        images: The number of images.
        objects: The number of objects, without the ignored ones.
        ignored: The number of ignored objects and regions.
        background: The number of images without objects.
        classes: The number of objects in each class.
        missing_labels: The names of the images that have no label file.
        clips: The number of images in each clip.
        attributes: The attributes that selectors can use.
    """

    format: str
    split: str | None
    notes: list[str]
    images: int
    objects: int
    ignored: int
    background: int
    classes: dict[str, int]
    missing_labels: list[str]
    clips: dict[str, int]
    attributes: dict[str, AttributeSummary]

    @staticmethod
    def of(dataset: Dataset) -> "Summary":
        """Count the images, objects, clips and attributes of a dataset."""
        counts, samples, table = dataset.count(), dataset.samples, ObjectTable.of(dataset)
        return Summary(
            format=dataset.format,
            split=dataset.split,
            notes=dataset.notes,
            images=len(samples),
            objects=counts.total(),
            ignored=sum(len(sample.labels) for sample in samples) - counts.total(),
            background=sum(all(x.kind != "object" for x in sample.labels) for sample in samples),
            classes={name: counts[name] for name in dataset.classes},
            missing_labels=[sample.name for sample in samples if sample.labels_missing],
            clips=dict(Counter(sample.clip for sample in samples if sample.clip is not None)),
            attributes={
                key: AttributeSummary(
                    int(table.select([Selector(key, "!=", (MISSING,))]).sum()), table.describe(key)
                )
                for key in table.keys
                if key not in BUILT_IN_KEYS
            },
        )
