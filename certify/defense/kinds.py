"""Which labels the claim tells apart. The defence may prune or link only those that it does not."""

from collections.abc import Sequence

import numpy as np

from certify.data.classes import label_of
from certify.defense.settings import Defense
from certify.errors import InputError
from detectors.boxes import Flags, Ints


class Kinds:
    """Maps labels to kinds. Each class or group is a kind; without `match_class` there is one."""

    def __init__(self, defense: Defense, names: Sequence[str] = ()) -> None:
        self._one_kind = not defense.match_class
        self.groups = {
            group: sorted({label_of(name, names, f"class_groups.{group}") for name in members})
            for group, members in defense.class_groups.items()
        }
        grouped = [label for labels in self.groups.values() for label in labels]
        if twice := [label for label in grouped if grouped.count(label) > 1]:
            raise InputError(f"class_groups: {names[twice[0]]!r} is in two groups")

    def __call__(self, labels: Ints) -> Ints:
        kinds = np.zeros_like(labels) if self._one_kind else labels
        for members in self.groups.values():
            kinds = np.where(np.isin(labels, members), members[0], kinds)
        return kinds

    def same(self, rows: Ints, columns: Ints) -> Flags:
        """Return a matrix that says which pairs of labels are of one kind."""
        alike: Flags = self(rows)[:, None] == self(columns)
        return alike
