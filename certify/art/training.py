"""Training a CNN, with or without patches."""

import shutil
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from certify.art.augment import occluded, varied
from certify.art.cnn import Cnn, CnnDescription
from certify.art.folders import Collection, labelled
from certify.art.model_file import check_out, save_model
from certify.art.pixels import fingerprint, read_images
from certify.art.recipe import Recipe
from certify.art.sparring import Sparring
from certify.art.task import Task
from certify.errors import InputError
from certify.progress import Stages, no_stages
from certify.runs.fitting import Course, fit, one_cycle
from certify.runs.folder import holding
from certify.runs.record import digest, short_hash
from detectors.errors import blaming
from detectors.runtimes.torch import weights_hash


def train_cnn(
    collection: Collection,
    positive: str | None,
    backbone: str,
    recipe: Recipe,
    out: Path,
    *,
    seed: int = 0,
    device: str | None = None,
    stages: Stages = no_stages,
) -> Cnn:
    """Repeating an interrupted call resumes from its last checkpoint."""
    check_out(out, collection.folder)
    task = Task.of(collection, positive)
    name = backbone.partition("@")[0]
    torch.manual_seed(seed)
    model = Cnn(
        CnnDescription(format=1, task=task, side=recipe.side, backbone=name), device, backbone
    )
    paths, labels = zip(*labelled(collection, task.labels(collection)), strict=True)
    with blaming(f"{backbone} at {recipe.side} px"):
        model.scores(torch.zeros(1, 3, recipe.side, recipe.side))
    lesson = _Lesson(
        model, read_images(paths, recipe.side, stages("images read")), torch.tensor(labels), recipe
    )
    # Named by all that decides its content, so that other data or settings never resume it.
    inputs = [
        fingerprint(lesson.images, lesson.labels),
        recipe.model_dump(),
        weights_hash(model),
        seed,
    ]
    work = out.with_name(f"{out.name}.training-{short_hash(digest(inputs))}")
    with holding(work):
        course = Course(len(lesson.labels), recipe.batch, recipe.epochs, lesson.learning_rate, seed)
        fit(
            lesson, lesson.optimiser(), lesson.loss, course, work / "checkpoint.pt", stages("steps")
        )
        if not all(weight.isfinite().all() for weight in model.parameters()):
            raise InputError(f"{out}: the training diverged; lower the recipe's learning_rate")
        save_model(out, model)
    shutil.rmtree(work)
    return model.eval().requires_grad_(False)


class _Lesson(torch.nn.Module):
    """A module, so that checkpoints hold all its state."""

    def __init__(self, model: Cnn, images: Tensor, labels: Tensor, recipe: Recipe) -> None:
        super().__init__()
        self.images, self.labels = images, labels
        self._model, self._recipe, self._done = model, recipe, 0.0
        self._members = [(labels == label).nonzero()[:, 0].tolist() for label in labels.unique()]
        if recipe.patch_training not in (None, "occlusion"):
            self.sparring = Sparring(recipe.patch_training, recipe, len(self._members))

    def optimiser(self) -> torch.optim.Optimizer:
        weights, decay = self._model.parameters(), self._recipe.weight_decay
        if self._recipe.optimiser == "sgd":
            return torch.optim.SGD(weights, momentum=0.9, weight_decay=decay, foreach=True)
        return torch.optim.AdamW(weights, weight_decay=decay, fused=True)

    def learning_rate(self, done: float) -> float:
        recipe, self._done = self._recipe, done
        share = (
            one_cycle(done) if recipe.decay is None else recipe.decay ** int(done * recipe.epochs)
        )
        return recipe.learning_rate * share

    def loss(self, draws: list[int]) -> Tensor:
        rows = [self._drawn(draw) for draw in draws]
        images, labels = varied(self.images[rows], self._recipe), self.labels[rows]
        if half := len(rows) // 2:
            images[:half] = self._patched(images[:half], labels[:half])
        return cross_entropy(self._model(images), labels.to(self._model.device))

    def _drawn(self, draw: int) -> int:
        """Classes take turns, as they weigh the same in balanced accuracy. So do their images."""
        earlier = int(self._done * self._recipe.epochs) * len(self.labels)
        turn, label = divmod(earlier + draw, len(self._members))
        row: int = self._members[label][turn % len(self._members[label])]
        return row

    def _patched(self, images: Tensor, labels: Tensor) -> Tensor:
        recipe, model = self._recipe, self._model
        # Against a network that knows nothing yet, a patch costs time and teaches nothing.
        if recipe.patch_training is None or self._done < recipe.attack_after:
            return images
        if recipe.patch_training == "occlusion":
            return occluded(images)
        patched: Tensor = self.sparring(model, images, labels)
        return patched
