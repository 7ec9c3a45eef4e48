"""`certify rescorer train`: fit a linear head on the features of a frozen DINOv2."""

import io
import random
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from certify.config import Config
from certify.data.classes import match_classes
from certify.data.dataset import Dataset, Sample
from certify.data.images import ImageFile
from certify.defense.kinds import Kinds
from certify.defense.passes import run_passes
from certify.defense.rescorer.info import RescorerInfo
from certify.defense.rescorer.network import CropRunner, Features, Network, network_input
from certify.defense.rescorer.rescorer import save_rescorer
from certify.errors import InputError
from certify.evaluation.matching import Truth
from certify.evidence.record import RESCORER_REVISION, labels_hash, short_hash
from certify.files import write_whole
from certify.progress import Stages, no_stages
from certify.runs.folder import workspace
from certify.training.rescorer.examples import BACKGROUND, from_detector, from_labels, large_enough
from detectors.boxes import Ints
from detectors.errors import blaming
from detectors.protocol import Detector
from detectors.runtimes.torch import weights_hash

MIN_OBJECTS = 3  # a class with fewer keeps the detector's own scores
_MAX_OBJECTS_PER_CLASS = 100
_INVERSE_PENALTY = 0.003


@dataclass(frozen=True)
class _Source:
    """A training image, the objects to crop from it, and whether the detector runs on it."""

    sample: Sample
    truth: Truth
    objects: Ints
    run_detector: bool


def train_rescorer(
    detector: Detector,
    dataset: Dataset,
    out: Path,
    config: Config,
    *,
    backbone: str,
    detector_images: int,
    classes: Sequence[str] | None = None,
    limit: int | None = None,
    seed: int = 0,
    device: str | None = None,
    stages: Stages = no_stages,
) -> RescorerInfo:
    """Train a rescorer for a detector, and write it to `out`. A repeated call resumes.

    Args:
        detector: The detector whose boxes the rescorer will judge.
        dataset: The labelled training images.
        out: The rescorer's file.
        config: Supplies the views and the class map.
        backbone: A DINOv2 model: a Hugging Face repository or a local folder.
        detector_images: On how many images, drawn at random, the detector runs.
        classes: Learn only these classes of the dataset. Default: all.
        limit: Use only this many images, drawn at random.
        seed: The random seed.
        device: Where the backbone runs. Default: CUDA if it is available.
        stages: Reports progress.

    Returns:
        The header of the file that was written.

    Raises:
        InputError: A class has no match in the detector, or the data has too few objects.
        ModelError: The backbone cannot be loaded, or a network fails on an image.
    """
    defense = config.defense.settled(detector)
    kinds = Kinds(defense, detector.names)
    match = match_classes(dataset, detector.names, config.class_map, classes)
    # An image without a label file would teach that its objects are background.
    samples = [sample for sample in dataset.samples if not sample.labels_missing]
    shuffled = random.Random(seed).sample(samples, len(samples))[:limit]
    sources, objects = _choose([(s, Truth.of(s, match)) for s in shuffled], detector_images)
    if not (labels := sorted(label for label, count in objects.items() if count >= MIN_OBJECTS)):
        raise InputError(
            f"{dataset.source}: no class has {MIN_OBJECTS} or more objects that are large enough "
            "to learn from"
        )
    with blaming(backbone):
        features = Features.pretrained(backbone)
        run = CropRunner(features, device)

    def examples_of(index: int, source: _Source) -> bytes:
        sample, rng = source.sample, np.random.default_rng([seed, index])
        pixels = ImageFile.read(Path(sample.path)).decode()
        examples = from_labels(source.truth, source.objects, (sample.width, sample.height), rng)
        with blaming(f"{detector.source} on {sample.path}"):
            if source.run_detector:
                passes = run_passes(detector, pixels, defense)
                examples += from_detector(passes, source.truth, labels, defense, kinds, rng)
            rows = run(network_input(pixels, rect) for rect in examples.rects.tolist())
        values = np.reshape(rows, (-1, 2 * features.backbone.hidden_size)).astype(np.float32)
        np.savez(content := io.BytesIO(), features=values, answers=examples.answers)
        return content.getvalue()

    hashes = [ImageFile.read(Path(source.sample.path)).sha256 for source in sources]
    networks = RESCORER_REVISION, asdict(detector.identity), weights_hash(features)
    data = hashes, labels_hash(samples), match.labels, labels, detector_images, seed
    with workspace(out, networks, defense.model_dump(), data) as work:
        parts = []
        for slow, group in groupby(enumerate(sources), lambda pair: pair[1].run_detector):
            progress, batch = stages("images" if slow else "images of rare classes"), list(group)
            for done, (index, source) in enumerate(batch):
                progress(done, len(batch))
                if not (file := work / f"{index}.npz").exists():
                    write_whole(file, examples_of(index, source))
                with np.load(file) as stored:
                    parts.append((stored["features"], stored["answers"]))
        values, answers = map(np.concatenate, zip(*parts, strict=True))
        if BACKGROUND not in answers:
            raise InputError(f"{dataset.source}: the images show no background to learn from")
        network = Network(features, len(labels))
        _fit_head(network.head, values, answers, labels)
        info = RescorerInfo(
            format=1,
            backbone=features.backbone,
            objects={detector.names[label]: objects[label] for label in labels},
            seen_images=sorted(set(map(short_hash, hashes))),
        )
        save_rescorer(out, network, info)
    return info


def _choose(
    images: list[tuple[Sample, Truth]], detector_images: int
) -> tuple[list[_Source], Counter[int]]:
    """Use the first images fully, and the others only for objects of rare classes."""
    sources, objects = [], Counter[int]()
    for index, (sample, truth) in enumerate(images):
        rows = []
        for row in large_enough(truth).tolist():
            if objects[label := int(truth.labels[row])] < _MAX_OBJECTS_PER_CLASS:
                objects[label] += 1
                rows.append(row)
        if rows or index < detector_images:
            sources.append(
                _Source(sample, truth, np.array(rows, np.int64), index < detector_images)
            )
    return sources, objects


def _fit_head(
    head: torch.nn.Linear, values: NDArray[np.float32], answers: Ints, labels: list[int]
) -> None:
    """Fit a logistic regression. Objects of classes that the head lacks count as background."""
    targets = np.where(np.isin(answers, labels), np.searchsorted(labels, answers), len(labels))
    weights = np.bincount(targets)[targets] ** -0.5  # halfway to weighing all classes alike
    scaler = StandardScaler().fit(values)
    model = LogisticRegression(C=_INVERSE_PENALTY, tol=1e-3)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # more steps change no decision
        model.fit(scaler.transform(values), targets, sample_weight=weights / weights.mean())
    weight = model.coef_ / scaler.scale_
    bias = model.intercept_ - weight @ scaler.mean_
    if len(labels) == 1:  # with two classes, scikit-learn gives only the second one's log-odds
        weight, bias = np.vstack([np.zeros_like(weight), weight]), np.append(0, bias)
    head.load_state_dict({"weight": torch.from_numpy(weight), "bias": torch.from_numpy(bias)})
