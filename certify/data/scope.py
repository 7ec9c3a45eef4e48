"""Choosing and grouping objects by their class, size and attributes."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from certify.data.attributes import SIZE_KEYS, as_text, folded, listed
from certify.data.dataset import Dataset, Label, Sample, Value
from certify.data.selectors import Quantity, Selector
from certify.data.values import (
    MISSING,
    ORDERS,
    accepted_values,
    describe_values,
    group_into_ranges,
    group_values,
)
from certify.errors import InputError
from detectors.boxes import Flags, Floats, Ints

_KEY_SYNONYMS = {"occlusion": "occluded", "truncation": "truncated"}


class Selectable(Protocol):
    """A dataset's label, or a report's object."""

    @property
    def name(self) -> str | None:
        """The class."""

    @property
    def box(self) -> Sequence[float]:
        """The corners `(x1, y1, x2, y2)`, in pixels of the original image."""

    @property
    def attributes(self) -> Mapping[str, Value]:
        """The attributes of the object."""


class Described(Protocol):
    """A dataset's sample, or a report's image."""

    @property
    def width(self) -> int:
        """The width in pixels."""

    @property
    def height(self) -> int:
        """The height in pixels."""

    @property
    def attributes(self) -> Mapping[str, Value]:
        """The attributes of the image."""

    @property
    def clip(self) -> str | None:
        """The video that the image is a frame of, if any."""


@dataclass(frozen=True)
class _Column:
    """One key's distinct values, and the index of each object's and each image's value."""

    values: list[str]  # the first is MISSING
    of_objects: Ints
    of_images: Ints | None  # None if the key describes objects


class ObjectTable:
    """Objects that selectors can be evaluated on.

    An object has its own attributes and those of its image; its own take precedence. An object
    that lacks an attribute satisfies no selector on it, not even `!=`, except `KEY=(none)`.

    Args:
        objects: The objects, one per row.
        images: The images, including those without objects.
        image_rows: For each object, the index of its image.
        classes: Class names that a selector may use even if no object has them.
    """

    def __init__(
        self,
        objects: Sequence[Selectable],
        images: Sequence[Described],
        image_rows: Sequence[int] | Ints,
        classes: Sequence[str] = (),
    ) -> None:
        self._objects, self._images, self._classes = objects, images, classes
        self._image_rows = np.asarray(image_rows, np.int64)
        self._columns: dict[str, _Column] = {}

    @staticmethod
    def of(dataset: Dataset) -> "ObjectTable":
        """Make the table of a dataset's objects, in order, without the ignored labels."""
        rows = [
            (label, index)
            for index, sample in enumerate(dataset.samples)
            for label in sample.labels
            if label.kind == "object"
        ]
        objects, image_rows = [row[0] for row in rows], [row[1] for row in rows]
        return ObjectTable(objects, dataset.samples, image_rows, dataset.classes)

    @cached_property
    def keys(self) -> list[str]:
        """Every key that a selector can use on these objects."""
        names = {name for item in self._objects for name in item.attributes}
        names.update(name for image in self._images for name in image.attributes)
        if any(image.clip is not None for image in self._images):
            names.add("clip")
        return ["class", *SIZE_KEYS, *sorted(names)]

    def key(self, written: str) -> str:
        """Return the key that `written` names, ignoring case and separators.

        Raises:
            InputError: If there is no such key. The message lists the keys.
        """
        if written in self.keys:
            return written
        found = [key for key in self.keys if folded(key) == folded(written)]
        found = found or [key for key in self.keys if key == _KEY_SYNONYMS.get(folded(written))]
        if len(found) != 1:
            raise InputError(
                f"the data has no attribute {written!r}. The keys are {listed(self.keys, 40)}. "
                "You can add attributes of images with --metadata"
            )
        return found[0]

    def select(self, scope: Iterable[Selector]) -> Flags:
        """Return for each object whether it satisfies all the selectors.

        Raises:
            InputError: If a key or a value does not exist, or cannot be compared as asked.
        """
        chosen = np.ones(len(self._objects), bool)
        for selector in scope:
            key = self.key(selector.key)
            if key in SIZE_KEYS:
                chosen &= self._select_size(selector)
            else:
                column = self._column(key)
                chosen &= accepted_values(selector, column.values)[column.of_objects]
        return chosen

    def require(self, scope: Sequence[Selector]) -> Flags:
        """Like `select`, but also raise InputError if no object is in scope."""
        chosen = self.select(scope)
        if scope and not chosen.any():
            details = "; ".join(
                f"{selector} holds for {self.select([selector]).sum()} of {len(chosen)} objects "
                f"({self.describe(selector.key)})"
                for selector in scope
            )
            raise InputError(f"no object is in scope: {details}")
        return chosen

    def select_images(self, scope: Iterable[Selector]) -> Flags:
        """Return for each image whether it satisfies those selectors that describe images."""
        chosen = np.ones(len(self._images), bool)
        for selector in scope:
            if (key := self.key(selector.key)) not in SIZE_KEYS:
                column = self._column(key)
                if column.of_images is not None:
                    chosen &= accepted_values(selector, column.values)[column.of_images]
        return chosen

    def lacking(self, scope: Iterable[Selector]) -> dict[str, int]:
        """Count the objects that are out of scope for lack of an attribute, by attribute."""
        keys = {self.key(selector.key) for selector in scope if MISSING not in selector.values}
        counts = {
            key: int((self._column(key).of_objects == 0).sum())
            for key in sorted(keys - set(SIZE_KEYS))
        }
        return {key: count for key, count in counts.items() if count}

    def groups(self, written: str) -> dict[str, Ints]:
        """Return the rows of the objects for each value of a key, in natural order.

        Sizes, and attributes with many fractional values, are grouped into ranges. Objects that
        lack the attribute come last, under "(none)".

        Raises:
            InputError: If there is no such key.
        """
        key = self.key(written)
        if key in SIZE_KEYS:
            edges = np.array([16, 32, 64, 128, 256, 512], np.float64)
            names, codes = group_into_ranges(
                self._sizes(key, "px"), edges**2 if key == "area" else edges, "px"
            )
        else:
            column = self._column(key)
            names, places = group_values(column.values[1:])
            codes = np.append(len(names), places)[column.of_objects]
            names.append(MISSING)
        rows = np.argsort(codes, kind="stable")
        parts = np.split(rows, np.searchsorted(codes[rows], np.arange(1, len(names))))
        return {name: part for name, part in zip(names, parts, strict=True) if len(part)}

    def describe(self, written: str) -> str:
        """Say which values a key has, for a message or a summary."""
        if (key := self.key(written)) in SIZE_KEYS:
            sizes = self._sizes(key, "px")
            return f"from {sizes.min():g}px to {sizes.max():g}px" if len(sizes) else "no objects"
        return describe_values(self._column(key).values[1:])

    def _select_size(self, selector: Selector) -> Flags:
        bounds = [bound for value in selector.values if (bound := Quantity.parse(value))]
        compare = ORDERS.get(selector.operator, operator.eq)
        holds = [compare(self._sizes(selector.key, unit), number) for number, unit in bounds]
        return np.asarray(np.any(holds, axis=0) != (selector.operator == "!="))

    @cached_property
    def _sides(self) -> tuple[Floats, Floats]:
        """The width and height of each object, and those of its image."""
        boxes = np.array([item.box for item in self._objects], np.float64).reshape(-1, 4)
        images = np.array([(image.width, image.height) for image in self._images], np.float64)
        return boxes[:, 2:] - boxes[:, :2], images.reshape(-1, 2)[self._image_rows]

    def _sizes(self, key: str, unit: str) -> Floats:
        sides, image_sides = self._sides
        axes = {"width": [0], "height": [1], "area": [0, 1]}[key]
        sizes = sides[:, axes].prod(axis=1)
        if unit == "%":
            sizes = 100 * sizes / image_sides[:, axes].prod(axis=1)
        # Without rounding, a box from 28.2 to 128.2 would be less than 100 pixels tall.
        return np.asarray(sizes.round(8))

    def _column(self, key: str) -> _Column:
        if key in self._columns:
            return self._columns[key]
        index = {MISSING: 0}

        def coded(values: Iterable[Value | None]) -> Ints:
            texts = (MISSING if value is None else as_text(value) for value in values)
            return np.array([index.setdefault(text, len(index)) for text in texts], np.int64)

        if key == "class":
            coded(self._classes)
            own = coded(item.name for item in self._objects)
        else:
            own = coded(item.attributes.get(key) for item in self._objects)
        of_images = coded(
            image.clip if key == "clip" else image.attributes.get(key) for image in self._images
        )
        inherited = of_images[self._image_rows]
        # A report's objects may repeat the attributes of their image.
        describes_images = key != "class" and ((own == 0) | (own == inherited)).all()
        self._columns[key] = _Column(
            list(index), np.where(own > 0, own, inherited), of_images if describes_images else None
        )
        return self._columns[key]


def restrict(dataset: Dataset, scope: Sequence[Selector]) -> Dataset:
    """Return the dataset with the objects that are out of scope marked as ignored.

    Raises:
        InputError: If a selector does not fit the data, or if no object is in scope.
    """
    if not scope:
        return dataset
    in_scope = iter(ObjectTable.of(dataset).require(scope).tolist())
    samples = [
        replace(
            sample,
            labels=[
                label
                if label.kind != "object" or next(in_scope)
                else label._replace(kind="difficult")
                for label in sample.labels
            ],
        )
        for sample in dataset.samples
    ]
    return replace(dataset, samples=samples)


def classes_in(scope: Sequence[Selector], classes: Sequence[str]) -> set[str]:
    """Return the classes that satisfy the scope's `class` selectors.

    Raises:
        InputError: If a selector names a class that does not exist.
    """
    one_of_each = [Label(name, (0, 0, 1, 1)) for name in classes]
    table = ObjectTable(one_of_each, [Sample("", "", 1, 1, [])], [0] * len(classes))
    chosen = table.select(selector for selector in scope if selector.key == "class")
    return {name for name, kept in zip(classes, chosen, strict=True) if kept}
