"""Training a CNN, with or without patches."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from certify.art.augment import augmented, occluded
from certify.art.cnn import Cnn, CnnDescription
from certify.art.folders import Collection
from certify.art.image_store import ImageStore, stored_images
from certify.art.model_file import check_out, save_model
from certify.art.patch_training import PatchAdversary
from certify.art.recipe import Recipe
from certify.art.sample import draw_sample
from certify.art.task import Task
from certify.errors import InputError
from certify.progress import Stages, no_stages
from certify.runs.folder import workspace
from certify.training.loop import Schedule, fit, one_cycle
from detectors.errors import blaming
from detectors.runtimes.torch import weights_hash


def train_cnn(
    collection: Collection,
    positive: str | None,
    backbone: str,
    recipe: Recipe,
    out: Path,
    *,
    trim_margins: bool = True,
    seed: int = 0,
    device: str | None = None,
    stages: Stages = no_stages,
) -> Cnn:
    """Train a CNN and save it. Repeating an interrupted call resumes from its last checkpoint.

    Args:
        collection: The training images.
        positive: The class to separate from the rest, or None to separate all classes.
        backbone: The network, as `build_backbone` names it.
        recipe: The training settings.
        out: The model's file. The resized images are kept next to it during the training.
        trim_margins: Whether the model removes white margins from every image.
        seed: The random seed.
        device: Where to train. None means CUDA if it is available.
        stages: Receives the progress.

    Returns:
        The trained model.

    Raises:
        InputError: If the images or `out` cannot be used, or the training diverges.
        ModelError: If the backbone or the device cannot be used.
    """
    check_out(out, collection.folder, backbone.partition("@")[2])
    task = Task.of(collection, positive)
    name = backbone.partition("@")[0]
    torch.manual_seed(seed)
    description = CnnDescription(
        format=2, task=task, side=recipe.side, trim_margins=trim_margins, backbone=name
    )
    model = Cnn(description, device, backbone)
    sample = draw_sample(collection, task, None)
    with blaming(f"{backbone} at {recipe.side} px"):
        model.scores(torch.zeros(1, 3, recipe.side, recipe.side))
    settings = sample.labels.tolist(), recipe.model_dump(), weights_hash(model), seed
    with (
        stored_images(sample, description.framing, out.parent, stages("images read")) as images,
        workspace(out, images.sha256, *settings) as work,
    ):
        objective = _Objective(model, images, sample.labels, recipe)
        schedule = Schedule(
            len(objective.labels), recipe.batch, recipe.epochs, objective.learning_rate, seed
        )
        fit(
            objective,
            objective.optimiser(),
            objective.loss,
            schedule,
            work / "checkpoint.pt",
            stages("steps"),
        )
        if not all(weight.isfinite().all() for weight in model.parameters()):
            raise InputError(f"{out}: the training diverged; lower the recipe's learning_rate")
        save_model(out, model)
    return model.eval().requires_grad_(False)


class _Objective(torch.nn.Module):
    """The model with its data and loss. It is a module, so that checkpoints hold all its state."""

    def __init__(self, model: Cnn, images: ImageStore, labels: Tensor, recipe: Recipe) -> None:
        super().__init__()
        self.images, self.labels = images, labels
        self._model, self._recipe = model, recipe
        self._members = [(labels == label).nonzero()[:, 0].tolist() for label in labels.unique()]
        if recipe.patch_training not in (None, "occlusion"):
            self._adversary = PatchAdversary(recipe.patch_training, recipe, len(self._members))

    def optimiser(self) -> torch.optim.Optimizer:
        weights, decay = self._model.parameters(), self._recipe.weight_decay
        if self._recipe.optimiser == "sgd":
            return torch.optim.SGD(weights, momentum=0.9, weight_decay=decay, foreach=True)
        return torch.optim.AdamW(weights, weight_decay=decay, fused=True)

    def learning_rate(self, done: float) -> float:
        recipe = self._recipe
        if recipe.decay is None:
            return recipe.learning_rate * one_cycle(done)
        return recipe.learning_rate * recipe.decay ** int(done * recipe.epochs)

    def loss(self, draws: list[int], done: float) -> Tensor:
        recipe, model, half = self._recipe, self._model, len(draws) // 2
        earlier = int(done * recipe.epochs) * len(self.labels)
        rows = [self._drawn(earlier + draw) for draw in draws]
        images, labels = augmented(self.images.read(rows), recipe), self.labels[rows]
        # Attacking an untrained network takes time and does not improve it.
        if recipe.patch_training and done >= recipe.attack_after:
            if recipe.patch_training == "occlusion":
                images[:half] = occluded(images[:half])
            else:
                images[:half] = self._adversary(model, images[:half], labels[:half])
        return cross_entropy(model(images), labels.to(model.device))

    def _drawn(self, draw: int) -> int:
        """Cycle through the classes, and each one's images. Balanced accuracy weighs them alike."""
        turn, label = divmod(draw, len(self._members))
        row: int = self._members[label][turn % len(self._members[label])]
        return row
