"""Training a Brain Programming classifier."""

import random
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from pydantic import BaseModel
from threadpoolctl import threadpool_limits

from certify.art.brain.breeding import first_generation, next_generation
from certify.art.brain.classifier import Brain, BrainDescription, describe
from certify.art.brain.pooling import POOLING
from certify.art.brain.program import Program
from certify.art.brain.svm import fit_svm, held_out_accuracy
from certify.art.brain.workers import Describe, describing
from certify.art.folders import Collection
from certify.art.image_store import stored_images
from certify.art.model_file import check_out, save_model
from certify.art.pixels import Framing, batch_size
from certify.art.sample import draw_sample
from certify.art.task import Task
from certify.errors import InputError
from certify.files import reading, write_whole
from certify.progress import Progress, Stages, no_stages
from certify.runs.folder import workspace
from detectors.boxes import Ints

SIDE = 224  # the same as for the CNNs, so that both can be shown the same attacked image
IMAGES_FOR_FITNESS = 600
IMAGES_FOR_THE_SVM = 4_000  # the kernel matrix grows with the square of this
_MIN_IMAGES_PER_CLASS = 3


class Generation(BaseModel):
    """The checkpoint of an evolution: its latest programs and their fitness."""

    number: int
    programs: list[Program]
    fitness: list[float]


def train_brain(
    collection: Collection,
    positive: str | None,
    out: Path,
    *,
    generations: int = 10,
    population: int = 30,
    trim_margins: bool = True,
    seed: int = 0,
    stages: Stages = no_stages,
) -> Brain:
    """Evolve a classifier and save it. Repeating an interrupted call resumes the evolution.

    Args:
        collection: The training images.
        positive: The class to separate from the rest, or None to separate all classes.
        out: The model's file. The resized images are kept next to it during the training.
        generations: The number of generations to evolve.
        population: The number of programs per generation.
        trim_margins: Whether the model removes white margins from every image.
        seed: The random seed.
        stages: Receives the progress.

    Returns:
        The best program with its SVM.

    Raises:
        InputError: If the images or `out` cannot be used, or a class has too few images.
    """
    check_out(out, collection.folder)
    task = Task.of(collection, positive)
    sample = draw_sample(collection, task, IMAGES_FOR_THE_SVM)
    labels = sample.labels.tolist()
    trial = np.array(labels[: max(IMAGES_FOR_FITNESS, _MIN_IMAGES_PER_CLASS * len(task.classes))])
    rarest, count = Counter(trial.tolist()).most_common()[-1]
    if count < _MIN_IMAGES_PER_CLASS:
        raise InputError(
            f"{collection.folder}: {task.classes[rarest]!r} has {count} images, "
            f"but cross-validation needs at least {_MIN_IMAGES_PER_CLASS}"
        )
    framing, cores = Framing(SIDE, trim_margins), torch.get_num_threads()
    with (
        stored_images(sample, framing, out.parent, stages("images read")) as images,
        workspace(out, images.sha256, labels, generations, population, seed, POOLING) as work,
    ):
        pixels = images.read(range(len(trial))).permute(0, 2, 3, 1).contiguous().numpy()
        with describing(pixels, cores, population) as described, threadpool_limits(1):
            last = _evolve(
                described,
                trial,
                generations,
                population,
                seed,
                work / "generation.json",
                stages("programs"),
            )
        best = last.programs[last.fitness.index(fitness := max(last.fitness))]
        parts = torch.arange(len(labels)).split(batch_size(SIDE))
        descriptors = [describe(best, POOLING, images.read(rows.tolist())) for rows in parts]
        svm = fit_svm(np.concatenate(descriptors), np.array(labels))
        model = Brain(
            BrainDescription(
                format=2,
                task=task,
                side=SIDE,
                trim_margins=trim_margins,
                program=best,
                pooling=POOLING,
                fitness=fitness,
            ),
            {name: torch.from_numpy(array) for name, array in svm._asdict().items()},
        )
        save_model(out, model)
    return model


def _evolve(
    described: Describe,
    labels: Ints,
    generations: int,
    population: int,
    seed: int,
    checkpoint: Path,
    progress: Progress,
) -> Generation:
    last = Generation(number=0, programs=[], fitness=[])
    if checkpoint.exists():
        with reading(checkpoint):
            last = Generation.model_validate_json(checkpoint.read_bytes())
    known = dict(zip(last.programs, last.fitness, strict=True))
    for number in range(last.number + 1, generations + 1):
        # Seeded by the generation, so that resuming does not change the result.
        random.seed(f"{seed} {number}")
        programs = (
            next_generation(last.programs, last.fitness)
            if last.number
            else first_generation(population)
        )
        new = [program for program in dict.fromkeys(programs) if program not in known]
        for done, (program, descriptors) in enumerate(zip(new, described(new), strict=True)):
            progress(number * population - len(new) + done, generations * population)
            known[program] = held_out_accuracy(descriptors, labels)
        last = Generation(number=number, programs=programs, fitness=[known[p] for p in programs])
        write_whole(checkpoint, last.model_dump_json())
    return last
