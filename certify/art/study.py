"""The comparison by Olague and others (2020), with a noise control and a direct attack added."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from certify.art.attacks.gradient import gradient_signs, noise, shifted
from certify.art.brain.evolution import SIDE
from certify.art.classifier import Classifier, is_right
from certify.art.cnn import Cnn
from certify.art.evaluation import Attack
from certify.art.folders import TRAINING, VALIDATION, Collection, read_collection, splits_of
from certify.art.identity import Identity
from certify.art.sample import Sample, draw_sample
from certify.art.study_models import ModelCache, StudyOptions
from certify.art.task import Task
from certify.errors import InputError
from certify.overwriting import check_outside
from certify.progress import Progress, Stages, no_stages
from certify.runs.folder import holding

EPSILONS = (2, 4, 8, 16, 32)
Kind = Literal["cnn", "brain"]


class Row(BaseModel):
    """Balanced accuracies of one classifier. Each list has one value per epsilon."""

    collection: str
    medium: str
    classifier: Kind
    model: Identity | None = None  # format 1 has neither of these
    data: Identity | None = None
    images: int
    clean: float
    fgsm: list[float]  # made against the CNN
    noise: list[float]
    direct: list[float]  # PGD for the CNN, queries for Brain Programming


class Study(BaseModel):
    """The content of study.json."""

    format: Literal[1, 2] = 2
    epsilons: list[int] = list(EPSILONS)
    queries: int
    rows: list[Row]


def run_study(
    data: Path,
    second: Path | None,
    media: Sequence[str],
    options: StudyOptions,
    out: Path,
    stages: Stages = no_stages,
) -> Study:
    """Train both classifiers for each class in `media` (default: all), and attack them."""
    check_outside(out, data)
    if options.recipe.side != SIDE:
        raise InputError(f"both classifiers see the same images, so the side must be {SIDE}")
    training, tests = _collections(data, second)
    tasks = [Task.of(training, medium) for medium in media or training.by_class]
    for test in tests.values():  # check everything before the training starts
        check_outside(out, test.folder)
        tasks[0].labels(test)
    cache, rows = ModelCache(out / "models", training, options), list[Row]()
    with holding(out):
        for task in tasks:
            medium = str(task.positive)
            named = partial(_about, stages, medium)
            cnn, brain = cache.cnn(medium, named), cache.brain(medium, named)
            for name, test in tests.items():
                sample = draw_sample(test, task, options.limit, options.seed)
                rows += _rows(
                    name, sample, cnn, brain, options, named(f"images of {name} attacked")
                )
    rows.sort(key=lambda row: list(tests).index(row.collection))
    return Study(queries=options.queries, rows=rows)


def _about(stages: Stages, medium: str, stage: str) -> Progress:
    return stages(f"{stage} ({medium})")


def _collections(data: Path, second: Path | None) -> tuple[Collection, dict[str, Collection]]:
    """Return the collection to train on, and the collections to test on by name."""
    if not (splits := splits_of(data)):
        raise InputError(f"{data}: a study needs train and val folders, each of class folders")
    training, validation = (read_collection(data, None, usual) for usual in (TRAINING, VALIDATION))
    others = [path for path in splits.values() if path not in (training.folder, validation.folder)]
    tests = {validation.folder.name: validation}
    for folder in [second] if second else others:
        name = f"{folder.name} (second)" if folder.name in tests else folder.name
        tests[name] = Collection.read(folder)
    return training, tests


def _rows(
    name: str,
    sample: Sample,
    cnn: Cnn,
    brain: Classifier,
    options: StudyOptions,
    progress: Progress,
) -> Iterator[Row]:
    models: dict[Kind, Classifier] = {"cnn": cnn, "brain": brain}
    rng = np.random.default_rng(options.seed)
    outcomes: dict[Kind, list[Tensor]] = {kind: [] for kind in models}
    for rows, images in sample.batches(cnn.description.framing, progress):
        labels = sample.labels[rows]
        signs = gradient_signs(cnn, images, labels)
        shown = [
            images,
            *(shifted(images, epsilon * signs) for epsilon in EPSILONS),
            *(noise(images, epsilon, rng) for epsilon in EPSILONS),
        ]
        for kind, model in models.items():
            right = [is_right(model, version, labels) for version in shown]
            right += _withstanding(model, images, labels, right[0], options.queries, rng)
            outcomes[kind].append(torch.stack(right))
    data = sample.identity()
    for kind, parts in outcomes.items():
        clean, *attacked = map(sample.balanced, torch.cat(parts, 1))
        fgsm, random, direct = np.reshape(attacked, (3, -1)).tolist()
        yield Row(
            collection=name,
            medium=str(sample.task.positive),
            classifier=kind,
            model=models[kind].identity,
            data=data,
            images=len(sample.paths),
            clean=clean,
            fgsm=fgsm,
            noise=random,
            direct=direct,
        )


def _withstanding(
    model: Classifier,
    images: Tensor,
    labels: Tensor,
    right: Tensor,
    queries: int,
    rng: np.random.Generator,
) -> Iterator[Tensor]:
    """Yield which images are still correct at each epsilon. Fooled images stay fooled."""
    for epsilon in EPSILONS:
        attack = (
            Attack.named("pgd", epsilon=epsilon)
            if isinstance(model, Cnn)
            else Attack.named("query", epsilon=epsilon, steps=queries)
        )
        rows, right = right.nonzero()[:, 0], right.clone()
        if len(rows):
            right[rows] = is_right(
                model, attack(model, images[rows], labels[rows], rng), labels[rows]
            )
        yield right
