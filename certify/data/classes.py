"""Matching a dataset's classes to a model's, by name and never by number."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from certify.data.attributes import folded, listed
from certify.data.dataset import Dataset, Label
from certify.errors import InputError

_SYNONYMS = {
    "aeroplane": "airplane",
    "motorbike": "motorcycle",
    "sofa": "couch",
    "tvmonitor": "tv",
    "pedestrian": "person",
    "personsitting": "person",
}
# In other datasets a "bike" may be a motorcycle, so these are matched for BDD100K alone.
_BDD_VEHICLES = {"bike": "bicycle", "motor": "motorcycle"}
_BDD_SYNONYMS = _BDD_VEHICLES | {"rider": "person"}


@dataclass(frozen=True)
class ClassMatch:
    """How a dataset's classes correspond to a model's.

    Attributes:
        labels: The model's label for each class of the dataset that has one.
        counted: The classes whose objects count. The objects of all others are ignored.
        waived: The classes that `class_map` maps to null. Their objects excuse a box of any class.
    """

    labels: dict[str, int]
    counted: frozenset[str]
    waived: frozenset[str]

    @property
    def scored_labels(self) -> list[int]:
        """The model's labels whose boxes count for or against precision."""
        return sorted({self.labels[name] for name in self.counted})

    def counts(self, label: Label) -> bool:
        """Return whether the label is an object of a counted class."""
        return label.kind == "object" and label.name in self.counted


def match_classes(
    dataset: Dataset,
    model_names: Sequence[str],
    class_map: Mapping[str, str | None],
    only: Sequence[str] | None = None,
) -> ClassMatch:
    """Match each class of the dataset to one of the model's.

    Args:
        dataset: The labelled data.
        model_names: The model's class names, in the order of its labels.
        class_map: The user's own pairs of names. A class that is mapped to None is ignored.
        only: The classes to count, as given to `--classes`. By default all are counted.

    Raises:
        InputError: If a counted class has objects but no match or several, or if no object
            is left to count.
    """
    mapped = {
        name: target
        for key, target in class_map.items()
        # One map can serve several datasets, so a key that this one lacks is not an error.
        for name in _named(key, dataset.classes, (str, folded))
    }
    selected = set(dataset.classes) if only is None else _select(only, dataset)
    counted = {name for name in selected if mapped.get(name, name) is not None}
    labelled = dataset.count()
    labels, unmatched = {}, []
    for name in dataset.classes:
        if (target := mapped.get(name, name)) is None:
            continue
        found = _named(target, model_names)
        if not found and dataset.format == "BDD100K" and name not in mapped:
            found = _named(_BDD_SYNONYMS.get(name, name), model_names)
        if len(found) == 1:
            labels[name] = model_names.index(found[0])
        elif name in mapped or (name in counted and labelled[name]):
            if found:
                raise InputError(
                    f"{dataset.source}: the class {name!r} matches several classes of the "
                    f"model: {listed(found)}"
                )
            unmatched.append((name, target))
    if unmatched:
        others = [name for name in labels if name in counted and labelled[name]]
        example = f' "{",".join(others[:12])}"' if others else ""
        raise InputError(
            f"{dataset.source}: the model has no class for "
            f"{listed(target for _, target in unmatched)}. It has {listed(model_names)}. "
            f"Count only the other classes with --classes{example}, or set class_map in the "
            f"config: `class_map: {{{unmatched[0][0]!r}: null}}` ignores that class"
        )
    if not any(labelled[name] for name in counted):
        raise InputError(f"{dataset.source}: there is no object of the chosen classes")
    waived = frozenset(name for name, target in mapped.items() if target is None)
    return ClassMatch(labels, frozenset(counted & set(labels)), waived)


def label_of(name: str, model_names: Sequence[str], where: str) -> int:
    """Return the model's label for a class name.

    Raises:
        InputError: Unless exactly one class matches. The message begins with `where`.
    """
    if len(found := _named(name, model_names)) != 1:
        raise InputError(f"{where}: {name!r} is not one class of the model's {listed(model_names)}")
    return model_names.index(found[0])


def classes_named(wanted: str, classes: Sequence[str]) -> list[str]:
    """Return the dataset's classes that a user means by `wanted`, which may be a synonym."""
    return _named(wanted, classes) or [
        name for name in classes if _BDD_VEHICLES.get(name) == _usual(wanted)
    ]


def same_class(name: str, model_name: str) -> bool:
    """Return whether a dataset's class and a model's differ only in spelling, or are synonyms."""
    return _usual(model_name) in (_usual(name), _BDD_SYNONYMS.get(name))


def _select(only: Sequence[str], dataset: Dataset) -> set[str]:
    selected = set()
    for wanted in only:
        # A name may itself contain a comma.
        for name in [wanted] if wanted in dataset.classes else wanted.split(","):
            if not (found := classes_named(name, dataset.classes)):
                raise InputError(
                    f"{dataset.source}: no class {name!r}; it has {listed(dataset.classes)}"
                )
            selected.update(found)
    return selected


def _usual(name: str) -> str:
    return _SYNONYMS.get(folded(name), folded(name))


def _named(
    wanted: str,
    names: Sequence[str],
    spellings: Sequence[Callable[[str], str]] = (str, folded, _usual),
) -> list[str]:
    """Return the names that match under the strictest spelling that gives any match."""
    for spelling in spellings:
        if found := [name for name in names if spelling(name) == spelling(wanted)]:
            return found
    return []
