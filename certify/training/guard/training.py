"""`certify guard train`: train the network, then set the alert threshold on held-out images."""

import math
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from certify.config import Config
from certify.data.dataset import Dataset, Sample
from certify.data.images import ImageFile
from certify.defense.guard.guard import save_guard, score_cells, start_runtime
from certify.defense.guard.recipe import GuardInfo, Recipe
from certify.defense.passes import whole_pass
from certify.errors import InputError
from certify.evaluation.file_names import file_name
from certify.evidence.record import short_hash
from certify.files import file_hash
from certify.overwriting import FileType, check_output
from certify.progress import Progress, Stages, no_stages
from certify.runs.folder import workspace
from certify.training.guard.calibration import (
    alert_level,
    images_needed,
    lowest_threshold,
    upper_bound,
)
from certify.training.guard.objectives import BagNetObjective, Objective, TileObjective
from certify.training.loop import Schedule, fit, one_cycle
from detectors.errors import blaming
from detectors.protocol import Detector
from detectors.runtimes.torch import choose_device

HELD_OUT_SHARE = 0.25
_OBJECTIVES: dict[str, Callable[..., Objective]] = {
    "tiles": TileObjective,
    "bagnet33": BagNetObjective,
}


def train_guard(
    dataset: Dataset,
    out: Path,
    config: Config,
    *,
    detector: Detector | None = None,
    max_false_alerts: float = 0.05,
    weights: Path | None = None,
    limit: int | None = None,
    seed: int = 0,
    device: str | None = None,
    stages: Stages = no_stages,
) -> GuardInfo:
    """Train a guard and save it. Repeating an interrupted call resumes from its last checkpoint.

    Args:
        dataset: The labelled images. A quarter of them is held out to set the threshold.
        out: The guard file to write.
        config: Its `guard_training` section chooses the network and the alert rule.
        detector: The detector whose boxes explain objectness. Default: the true boxes do.
        max_false_alerts: The largest share of clean images that may raise an alert.
        weights: Initial weights for the network.
        limit: Use only this many images, chosen at random.
        seed: The random seed.
        device: "cpu", "cuda" or "cuda:N". Default: CUDA if it is available.
        stages: Starts a progress display for each stage.

    Returns:
        The header of the saved file, with the threshold and the false alerts that were measured.

    Raises:
        InputError: There are too few images, or `out` may not be replaced.
    """
    recipe = config.guard_training or Recipe()
    check_output(out, FileType.GUARD, weights)
    learn, held_out = _split(dataset, max_false_alerts, limit, seed)
    hashes = [ImageFile.read(Path(sample.path)).sha256 for sample in learn + held_out]
    classes = sorted(dataset.count())
    with blaming("--device"):
        chosen = choose_device(device)
    torch.manual_seed(seed)
    objective = _OBJECTIVES[recipe.network](learn, classes, weights, chosen)
    if not recipe.epochs and not objective.has_head:
        raise InputError(
            f"epochs: 0 needs bagnet33 --weights whose head has {len(classes) + 1} outputs"
        )
    start = file_hash(weights) if weights else None
    data = hashes, [sample.labels for sample in learn], classes
    with workspace(out, data, recipe.network, recipe.epochs, start, seed) as work:
        objective.prepare(work, stages("images read"))
        objective.network.to(chosen)
        _fit(objective, len(learn), recipe.epochs, seed, work / "checkpoint.pt", stages("steps"))
        levels = _alert_levels(
            objective, held_out, detector, config, recipe, device, stages("images held out")
        )
        threshold = recipe.threshold
        rule = recipe.rule(
            lowest_threshold(levels, recipe.window, max_false_alerts)
            if threshold is None
            else threshold
        )
        info = GuardInfo(
            format=1,
            network=recipe.network,
            classes=classes,
            rule=rule,
            explained_by=file_name(detector.source) if detector else "the true boxes",
            held_out=len(levels),
            false_alerts=sum(level > rule.hot_above for level in levels),
            seen_images=sorted(map(short_hash, hashes)),
        )
        save_guard(out, objective.network, info)
    return info


def _split(
    dataset: Dataset, max_false_alerts: float, limit: int | None, seed: int
) -> tuple[list[Sample], list[Sample]]:
    # An image without a label file would train its objects as background.
    samples = [sample for sample in dataset.samples if not sample.labels_missing]
    samples = random.Random(seed).sample(samples, min(limit or len(samples), len(samples)))
    needed = images_needed(max_false_alerts)
    if len(samples) < 2 * needed:
        reachable = math.ceil(100 * upper_bound(0, len(samples) // 2))
        raise InputError(
            f"{dataset.source}: {len(samples)} labelled images are too few to show that the "
            f"false alert rate is within {max_false_alerts * 100:g}%. "
            f"That takes {2 * needed} ({needed} held out). "
            f"Add images, or give --max-false-alerts {reachable}%"
        )
    count = max(needed, int(len(samples) * HELD_OUT_SHARE))
    return samples[count:], samples[:count]


def _fit(
    objective: Objective, images: int, epochs: int, seed: int, checkpoint: Path, progress: Progress
) -> None:
    learning = [weight for weight in objective.network.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(learning, weight_decay=0.05, fused=True)
    schedule = Schedule(
        images,
        objective.batch_size,
        epochs,
        lambda done: objective.learning_rate * one_cycle(done),
        seed,
    )
    fit(
        objective.network,
        optimiser,
        lambda rows, _: objective.loss(rows),
        schedule,
        checkpoint,
        progress,
    )


def _alert_levels(
    objective: Objective,
    samples: list[Sample],
    detector: Detector | None,
    config: Config,
    recipe: Recipe,
    device: str | None,
    progress: Progress,
) -> list[int]:
    """Use only the base boxes. The defended output adds boxes, so it cannot add alerts."""
    network: Any = objective.network.cpu()
    runtime, levels = start_runtime(network, device), []
    for done, sample in enumerate(samples):
        progress(done, len(samples))
        pixels = ImageFile.read(Path(sample.path)).decode()
        boxes = np.array([label.box for label in sample.labels], np.float64).reshape(-1, 4)
        if detector:
            with blaming(f"{detector.source} on {sample.path}"):
                boxes = (
                    whole_pass(detector, pixels, config.defense)
                    .above(config.defense.base_threshold)
                    .boxes
                )
        levels.append(alert_level(score_cells(network, runtime, pixels), boxes, recipe.rule(0)))
    return levels
