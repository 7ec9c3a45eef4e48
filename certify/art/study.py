"""The comparison of Olague and others (2020), with a control and a direct attack added."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from certify.art.attacks.gradient import noise, shifted, uphill
from certify.art.brain.evolution import SIDE, train_brain
from certify.art.classifier import Classifier, is_right
from certify.art.cnn import Cnn, with_gradients
from certify.art.evaluation import Attack
from certify.art.folders import TRAINING, VALIDATION, Collection, read_collection, splits_of
from certify.art.model_file import check_outside, load_model
from certify.art.recipe import Recipe
from certify.art.sample import Sample, draw_sample
from certify.art.task import Task
from certify.art.training import train_cnn
from certify.data.images import ImageFile
from certify.errors import InputError
from certify.progress import Progress, Stages, no_stages
from certify.runs.folder import holding
from certify.runs.record import digest, short_hash

EPSILONS = (2, 4, 8, 16, 32)
Kind = Literal["cnn", "brain"]


class Row(BaseModel):
    """Balanced accuracies. Each list has one for every epsilon."""

    collection: str
    medium: str
    classifier: Kind
    images: int
    clean: float
    fgsm: list[float]  # made against the CNN
    noise: list[float]
    direct: list[float]  # PGD for the CNN, queries for Brain Programming


class Study(BaseModel):
    format: Literal[1] = 1
    epsilons: list[int] = list(EPSILONS)
    queries: int
    rows: list[Row]


@dataclass(frozen=True)
class Plan:
    backbone: str
    recipe: Recipe
    generations: int
    population: int
    queries: int
    limit: int | None
    seed: int
    device: str | None


def run_study(
    data: Path,
    second: Path | None,
    media: Sequence[str],
    plan: Plan,
    out: Path,
    stages: Stages = no_stages,
) -> Study:
    """The models stay in `out`, and a later study of the same images and settings reuses them."""
    check_outside(out, data)
    if plan.recipe.side != SIDE:
        raise InputError(
            f"both classifiers see the same images, so the recipe's side must be {SIDE}"
        )
    training, tests = _collections(data, second)
    for test in tests:
        check_outside(out, test.folder)
    names = [test.folder.name for test in tests]
    if len(set(names)) < len(names):
        names = [str(test.folder) for test in tests]
    tasks = [Task.of(training, medium) for medium in media or training.by_class]
    samples = [
        (name, draw_sample(test, task, plan.limit, plan.seed))
        for task in tasks
        for name, test in zip(names, tests, strict=True)
    ]
    content = digest(
        {
            name: [ImageFile.read(path).sha256 for path in paths]
            for name, paths in training.by_class.items()
        }
    )
    rows: list[Row] = []
    with holding(out):
        for name, sample in samples:
            medium = str(sample.task.positive)
            models = _trained(
                training,
                medium,
                content,
                plan,
                out / "models",
                stages,
            )
            rows += _rows(
                name, sample, *models, plan, stages(f"images attacked ({medium}, {name})")
            )
    return Study(
        queries=plan.queries, rows=sorted(rows, key=lambda row: names.index(row.collection))
    )


def _collections(data: Path, second: Path | None) -> tuple[Collection, list[Collection]]:
    if not (splits := splits_of(data)):
        raise InputError(f"{data}: a study needs train and val folders, each of class folders")
    training, validation = (read_collection(data, None, usual) for usual in (TRAINING, VALIDATION))
    others = [path for path in splits.values() if path not in (training.folder, validation.folder)]
    if second and second.resolve() == validation.folder.resolve():
        raise InputError(f"{second}: --second is the validation split itself")
    return training, [validation, *map(Collection.read, [second] if second else others)]


def _trained(
    training: Collection, medium: str, content: str, plan: Plan, folder: Path, stages: Stages
) -> tuple[Cnn, Classifier]:
    def file(kind: Kind, *settings: object) -> Path:
        return (
            folder
            / f"{medium}-{kind}-{short_hash(digest([content, plan.seed, *settings]))}.safetensors"
        )

    def named(stage: str) -> Progress:
        return stages(f"{stage} ({medium})")

    weights = plan.backbone.partition("@")[2]
    start = ImageFile.read(Path(weights).expanduser()).sha256 if weights else None
    cnn = file("cnn", plan.backbone, start, plan.recipe.model_dump())
    brain = file("brain", plan.generations, plan.population)
    if not cnn.exists():
        train_cnn(
            training,
            medium,
            plan.backbone,
            plan.recipe,
            cnn,
            seed=plan.seed,
            device=plan.device,
            stages=named,
        )
    if not brain.exists():
        train_brain(
            training,
            medium,
            brain,
            generations=plan.generations,
            population=plan.population,
            seed=plan.seed,
            stages=named,
        )
    return with_gradients(load_model(cnn, plan.device)), load_model(brain)


def _rows(
    name: str, sample: Sample, cnn: Cnn, brain: Classifier, plan: Plan, progress: Progress
) -> Iterator[Row]:
    models: dict[Kind, Classifier] = {"cnn": cnn, "brain": brain}
    rng = np.random.default_rng(plan.seed)
    outcomes: dict[Kind, list[Tensor]] = {kind: [] for kind in models}
    for rows, images in sample.batches(cnn.description.side, progress):
        labels = sample.labels[rows]
        signs = uphill(cnn, images, labels)
        shown = [
            images,
            *(shifted(images, epsilon * signs) for epsilon in EPSILONS),
            *(noise(images, epsilon, rng) for epsilon in EPSILONS),
        ]
        for kind, model in models.items():
            right = [is_right(model, version, labels) for version in shown]
            right += _withstanding(model, images, labels, right[0], plan.queries, rng)
            outcomes[kind].append(torch.stack(right))
    for kind, parts in outcomes.items():
        clean, *attacked = map(sample.balanced, torch.cat(parts, 1))
        fgsm, random, direct = np.reshape(attacked, (3, -1)).tolist()
        yield Row(
            collection=name,
            medium=str(sample.task.positive),
            classifier=kind,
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
    """What fools an image at one epsilon is within every larger one, so only the rest go on."""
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
