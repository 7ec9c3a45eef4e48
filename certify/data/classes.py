"""Matching a dataset's classes to a model's, by name and never by number."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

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


@dataclass(frozen=True)
class ClassMatch:
    labels: dict[str, int]  # the model's label for each class of the data that has one
    counted: frozenset[str]  # the classes whose objects count; all others are ignored
    waived: frozenset[str]  # mapped to nothing: their objects excuse a box of any class

    @property
    def scored_labels(self) -> list[int]:
        """Boxes of other labels count neither for nor against precision."""
        return sorted({self.labels[name] for name in self.counted})

    def counts(self, label: Label) -> bool:
        return label.kind == "object" and label.name in self.counted


def match_classes(
    dataset: Dataset,
    model_names: Sequence[str],
    class_map: Mapping[str, str | None],
    only: Sequence[str] | None = None,
) -> ClassMatch:
    mapped = {
        name: target
        for key, target in class_map.items()
        # One map can serve several datasets, so a key that this one lacks is no error.
        for name in _named(key, dataset.classes, synonyms=False)
    }
    selected = set(dataset.classes) if only is None else _select(only, dataset)
    counted = {name for name in selected if mapped.get(name, name) is not None}
    labelled = dataset.count()
    labels, unmatched = {}, []
    for name in dataset.classes:
        if (target := mapped.get(name, name)) is None:
            continue
        found = _named(target, model_names)
        if len(found) == 1:
            labels[name] = model_names.index(found[0])
        elif name in mapped or (name in counted and labelled[name]):
            if found:
                raise InputError(
                    f"{dataset.source}: the class {name!r} matches several of the "
                    f"model's: {_listed(found)}"
                )
            unmatched.append(target)
    if unmatched:
        raise InputError(
            f"{dataset.source}: the model has no class for {_listed(unmatched)}. It has "
            f"{_listed(model_names)}. Set class_map in the config, or count others with --classes"
        )
    if not any(labelled[name] for name in counted):
        raise InputError(f"{dataset.source}: no object of the chosen classes")
    waived = frozenset(name for name, target in mapped.items() if target is None)
    return ClassMatch(labels, frozenset(counted & set(labels)), waived)


def label_of(name: str, model_names: Sequence[str], where: str) -> int:
    if len(found := _named(name, model_names)) != 1:
        raise InputError(
            f"{where}: {name!r} is not one class of the model's {_listed(model_names)}"
        )
    return model_names.index(found[0])


def _select(only: Sequence[str], dataset: Dataset) -> set[str]:
    selected = set()
    for wanted in only:
        # A name may itself hold a comma.
        for name in [wanted] if wanted in dataset.classes else wanted.split(","):
            if not (found := _named(name, dataset.classes)):
                raise InputError(
                    f"{dataset.source}: no class {name!r}; it has {_listed(dataset.classes)}"
                )
            selected.update(found)
    return selected


def _named(wanted: str, names: Sequence[str], synonyms: bool = True) -> list[str]:
    """The names that match in the strictest way that any does."""
    for key in (str, _folded, _usual) if synonyms else (str, _folded):
        if found := [name for name in names if key(name) == key(wanted)]:
            return found
    return []


@cache
def _folded(name: str) -> str:
    return re.sub(r"[\s_/-]", "", unicodedata.normalize("NFKC", name).casefold())


def _usual(name: str) -> str:
    return _SYNONYMS.get(_folded(name), _folded(name))


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:12])) + (
        f" and {len(names) - 12} more" if len(names) > 12 else ""
    )
