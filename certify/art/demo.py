"""`certify art demo`: train both kinds of classifier, attack them, and certify one."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import Tensor

from certify.art.brain.evolution import train_brain
from certify.art.classifier import Classifier
from certify.art.demo_images import CREDIT, write_demo_images
from certify.art.evaluation import Attack
from certify.art.folders import Collection
from certify.art.masking.certification import Certification, certify_sample
from certify.art.masking.masked import Masked, read_patch
from certify.art.model_file import load_model
from certify.art.pixels import read_images, to_pixels
from certify.art.recipe import load_recipe
from certify.art.sample import Sample, draw_sample
from certify.art.training import train_cnn
from certify.data.drawing import encode_image
from certify.data.images import ImageFile
from certify.files import write_whole
from certify.overwriting import STAMP, FileType, check_output
from certify.progress import Stages
from certify.report.html import render_page

PAGE = "demo.html"
PATCH, MASKS = "2%", 6

_CNN, _BRAIN = "CNN", "Brain Programming"
_EPSILON = 16
_UP_TO = f"up to {_EPSILON} grey levels"
_TRIALS = (
    (_CNN, "none", None),
    (_CNN, f"random noise, {_UP_TO}", Attack.named("noise", epsilon=_EPSILON)),
    (_CNN, f"gradient attack (PGD), {_UP_TO}", Attack.named("pgd", epsilon=_EPSILON)),
    (_CNN, "patch of 6% of the image", Attack.named("patch", steps=20, restarts=1)),
    (_BRAIN, "none", None),
    (_BRAIN, f"random noise, {_UP_TO}", Attack.named("noise", epsilon=_EPSILON)),
    (_BRAIN, f"query attack, {_UP_TO}", Attack.named("query", epsilon=_EPSILON, steps=50)),
)


class Example(NamedTuple):
    """An image as a model saw it, with its true class and the model's answer."""

    png: bytes
    truth: str
    answer: str


class Trial(NamedTuple):
    """One classifier's balanced accuracy under one attack, with an example of each class."""

    classifier: str
    attack: str
    accuracy: float
    examples: list[Example]


@dataclass(frozen=True)
class Demo:
    """The results of the demo."""

    trials: list[Trial]
    certification: Certification


def run_demo(
    out: Path, epochs: int, generations: int, population: int, limit: int | None, stages: Stages
) -> Demo:
    """Write a dataset, two models and a page of results.

    Args:
        out: The folder for `art/`, `cnn.safetensors`, `brain.safetensors` and `demo.html`.
        epochs: The length of the CNN's training.
        generations: The length of Brain Programming's evolution.
        population: The number of programs per generation.
        limit: The number of validation images to test on, or None for all.
        stages: Receives the progress.

    Returns:
        The figures that the page shows.

    Raises:
        InputError: If a file that patchcert did not write would be replaced.
    """
    files = {_CNN: out / "cnn.safetensors", _BRAIN: out / "brain.safetensors"}
    check_output(out / PAGE, FileType.HTML)
    for file in files.values():
        check_output(file, FileType.CLASSIFIER)
    write_demo_images(out / "art")
    training, validation = (Collection.read(out / "art" / split) for split in ("train", "val"))
    recipe = load_recipe(
        "resnet20", epochs=epochs, batch=24, learning_rate=0.03, patch_training="occlusion"
    )
    train_cnn(training, None, "resnet20", recipe, files[_CNN], stages=stages)
    train_brain(
        training, None, files[_BRAIN], generations=generations, population=population, stages=stages
    )
    models = {name: load_model(file) for name, file in files.items()}
    sample, trials = draw_sample(validation, models[_CNN].description.task, limit), list[Trial]()
    progress = stages("attacks")
    for name, title, attack in _TRIALS:
        progress(len(trials), len(_TRIALS))
        trials.append(Trial(name, title, *_attacked(models[name], sample, attack)))
    patch = read_patch(PATCH)
    demo = Demo(trials, certify_sample(models[_CNN], sample, patch, MASKS, stages("certificates")))
    masked = Masked(models[_CNN], ImageFile.read(sample.paths[0]).decode(), patch, MASKS)
    last = masked.masks - 1
    views = masked.under([{0}, {last // 2}, {last}, {0, last}, {1, last // 2}])
    page = render_page(
        "art_demo.html", stamp=STAMP, credit=CREDIT, demo=demo, views=list(map(_png, views))
    )
    write_whole(out / PAGE, page)
    return demo


def _attacked(
    model: Classifier, sample: Sample, attack: Attack | None
) -> tuple[float, list[Example]]:
    images, names = read_images(sample.paths, model.description.framing), sample.task.classes
    if attack:
        images = attack(model, images, sample.labels, np.random.default_rng(0))
    answers = model.scores(images).argmax(1)
    # The sample takes the classes in turn, so its first images are one of each.
    examples = [
        Example(_png(image), names[truth], names[answer])
        for image, truth, answer in zip(images[: len(names)], sample.labels, answers, strict=False)
    ]
    return sample.balanced(answers == sample.labels), examples


def _png(image: Tensor) -> bytes:
    return encode_image(to_pixels(image), "PNG")
