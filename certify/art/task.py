"""A classification task: one class against the rest, or every class against the others."""

import unicodedata
from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import Field, model_validator

from certify.art.folders import Collection
from certify.errors import InputError
from certify.settings import Settings


class Task(Settings):
    """The classes of the training data, and the positive one if the task is binary."""

    folders: Annotated[list[str], Field(min_length=2)]  # the classes of the training data
    positive: str | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.positive is not None and self.positive not in self.folders:
            raise ValueError("positive is not one of the folders")
        return self

    @staticmethod
    def of(collection: Collection, positive: str | None) -> "Task":
        """Return the task for this training data and `--positive`."""
        names = list(collection.by_class)
        if len(names) < 2:
            raise InputError(f"{collection.folder}: training needs images of at least two classes")
        chosen = None if positive is None else names[find_class(positive, names, "--positive")]
        return Task(folders=names, positive=chosen)

    @property
    def classes(self) -> list[str]:
        """The name of each label."""
        return self.folders if self.positive is None else [f"not {self.positive}", self.positive]

    def labels(self, collection: Collection) -> dict[str, int]:
        """Return each folder's label. An unknown folder is an error, since it may be a typo."""
        found = {
            name: find_class(name, self.folders, str(collection.folder))
            for name in collection.by_class
        }
        if self.positive is None:
            return found
        return {name: int(self.folders[index] == self.positive) for name, index in found.items()}


def find_class(name: str, classes: Sequence[str], context: str) -> int:
    """Return the index of a class, ignoring case if that is needed and unambiguous."""
    name = unicodedata.normalize("NFC", name)
    exact = [index for index, known in enumerate(classes) if known == name]
    alike = [index for index, known in enumerate(classes) if known.casefold() == name.casefold()]
    if exact or len(alike) == 1:
        return (exact or alike)[0]
    listed = ", ".join(classes[:20]) + ", ..." * (len(classes) > 20)
    raise InputError(f"{context}: {name!r} is not one of the classes {listed}")
