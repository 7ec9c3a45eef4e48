"""Measuring a classifier's accuracy, on clean images and under an attack."""

from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor
from torch.nn.functional import interpolate

from certify.art.attacks.gradient import fgsm, noise, pgd, shifted
from certify.art.attacks.patch import PatchAttack
from certify.art.attacks.query import query_attack
from certify.art.classifier import Classifier, is_right
from certify.art.cnn import with_gradients
from certify.art.folders import Collection
from certify.art.identity import Identity
from certify.art.pixels import read_images
from certify.art.recipe import Variant
from certify.art.sample import draw_sample
from certify.errors import InputError
from certify.progress import Progress, unwatched
from certify.settings import Settings

AttackName = Literal["fgsm", "pgd", "noise", "query", "patch"]
_DEFAULTS: dict[AttackName, dict[str, object]] = {
    "fgsm": {"epsilon": 8},
    "noise": {"epsilon": 8},
    "pgd": {"epsilon": 8, "steps": 10},
    "query": {"epsilon": 8, "steps": 200},
    "patch": {"variant": "full-moves", "steps": 100, "step_size": 0.05, "restarts": 3},
}


class Attack(Settings):
    """An attack and its settings."""

    name: AttackName
    epsilon: int = 0
    steps: int = 0
    variant: Variant = "full-moves"
    step_size: float = 0
    restarts: int = 0

    @staticmethod
    def named(name: AttackName, **options: object) -> "Attack":
        """Return an attack with its defaults, overridden by the options that are not None."""
        given = {key: value for key, value in options.items() if value is not None}
        if unused := given.keys() - _DEFAULTS[name].keys():
            raise InputError(f"--{min(unused).replace('_', '-')} does not apply to --attack {name}")
        return Attack.model_validate({"name": name} | _DEFAULTS[name] | given)

    @property
    def patch(self) -> PatchAttack:
        """These settings as a patch attack."""
        return PatchAttack(self.variant, self.steps, self.step_size, self.restarts)

    def __call__(
        self, model: Classifier, images: Tensor, labels: Tensor, rng: np.random.Generator
    ) -> Tensor:
        """Return the attacked images, as uint8."""
        if self.name == "noise":
            return noise(images, self.epsilon, rng)
        if self.name == "query":
            return query_attack(model, images, labels, self.epsilon, self.steps, rng)
        network = with_gradients(model, "Give a CNN as --source, or use --attack query")
        if self.name == "patch":
            return self.patch(network, images, labels, rng)
        if self.name == "pgd":
            return pgd(network, images, labels, self.epsilon, self.steps, rng)
        return fgsm(network, images, labels, self.epsilon)


class ClassResult(BaseModel):
    """The counts for one class. `right` is under the attack, if there is one."""

    images: int
    clean_right: int
    right: int


class Evaluation(BaseModel):
    """The result that `certify art evaluate --json` prints."""

    format: Literal[2] = 2
    model: Identity | None
    source: Identity | None  # the model that the attack was computed against
    data: Identity  # only the images that were used
    images: int
    accuracy: float  # balanced, and under the attack if there is one
    clean_accuracy: float
    attack: dict[str, object] | None
    classes: dict[str, ClassResult]


def evaluate(
    model: Classifier,
    collection: Collection,
    attack: Attack | None = None,
    source: Classifier | None = None,
    *,
    limit: int | None = None,
    seed: int = 0,
    progress: Progress = unwatched,
) -> Evaluation:
    """Measure balanced accuracy. The attack targets `source` if given, and is tested on `model`."""
    sample = draw_sample(collection, model.description.task, limit, seed)
    side, framing = model.description.side, model.description.framing
    source, rng = source or model, np.random.default_rng(seed)
    _check_source(model, source, attack)
    as_source = source.description.task.labels(collection)
    source_labels = torch.tensor([as_source[name] for name in sample.folders])
    clean, right = torch.zeros(2, len(sample.paths), dtype=torch.bool)
    for rows, images in sample.batches(framing, progress):
        right[rows] = clean[rows] = is_right(model, images, sample.labels[rows])
        if attack:
            if source.description.side == side:
                attacked = attack(source, images, source_labels[rows], rng)
            else:  # only the change is resized, so it stays within epsilon
                seen = read_images(
                    sample.paths[rows], replace(framing, side=source.description.side)
                )
                change = attack(source, seen, source_labels[rows], rng).float() - seen
                attacked = shifted(images, interpolate(change, side, mode="nearest-exact"))
            right[rows] = is_right(model, attacked, sample.labels[rows])
    return Evaluation(
        model=model.identity,
        source=source.identity if attack else None,
        data=sample.identity(),
        images=len(right),
        accuracy=sample.balanced(right),
        clean_accuracy=sample.balanced(clean),
        attack=attack.model_dump(exclude_unset=True) if attack else None,
        classes={
            name: ClassResult(
                images=int(own.sum()),
                clean_right=int(clean[own].sum()),
                right=int(right[own].sum()),
            )
            for label, name in enumerate(sample.task.classes)
            if (own := sample.labels == label).any()
        },
    )


def _check_source(model: Classifier, source: Classifier, attack: Attack | None) -> None:
    ours, theirs = model.description, source.description
    if theirs.task.positive not in (None, ours.task.positive):
        raise InputError(
            f"--source only separates {theirs.task.positive!r} from the other classes, "
            "but MODEL has another task"
        )
    if attack and attack.name == "patch" and ours.side != theirs.side:
        raise InputError(f"a patch made at {theirs.side} px does not fit a model of {ours.side} px")
