"""What a classifier tells apart: one class from the rest, or every class from the others."""

import unicodedata
from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import Field, model_validator

from certify.art.folders import Collection
from certify.errors import InputError
from certify.settings import Settings


class Task(Settings):
    folders: Annotated[list[str], Field(min_length=2)]  # the classes of the training data
    positive: str | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.positive is not None and self.positive not in self.folders:
            raise ValueError("positive is not one of the folders")
        return self

    @staticmethod
    def of(collection: Collection, positive: str | None) -> "Task":
        names = list(collection.by_class)
        if len(names) < 2:
            raise InputError(f"{collection.folder}: training needs images of two classes or more")
        chosen = None if positive is None else names[find_class(positive, names, "--positive")]
        return Task(folders=names, positive=chosen)

    @property
    def classes(self) -> list[str]:
        return self.folders if self.positive is None else [f"not {self.positive}", self.positive]

    def labels(self, collection: Collection) -> dict[str, int]:
        """Each folder's label. An unknown one is an error: it may be a known class, misspelt."""
        found = {
            name: find_class(name, self.folders, str(collection.folder))
            for name in collection.by_class
        }
        if self.positive is None:
            return found
        return {name: int(self.folders[index] == self.positive) for name, index in found.items()}


def find_class(name: str, classes: Sequence[str], asker: str) -> int:
    """By its exact name, or else by the one that differs only in case."""
    name = unicodedata.normalize("NFC", name)
    exact = [index for index, known in enumerate(classes) if known == name]
    alike = [index for index, known in enumerate(classes) if known.casefold() == name.casefold()]
    if exact or len(alike) == 1:
        return (exact or alike)[0]
    listed = ", ".join(classes[:20]) + ", ..." * (len(classes) > 20)
    raise InputError(f"{asker}: {name!r} is not one of the classes {listed}")
