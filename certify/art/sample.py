"""The images that a command uses, with their labels for one task."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from certify.art.folders import Collection, labelled
from certify.art.identity import Identity, images_identity
from certify.art.pixels import Framing, read_batches
from certify.art.task import Task
from certify.files import file_hash
from certify.progress import Progress, unwatched


@dataclass(frozen=True)
class Sample:
    """Image files, with the class folder and the label of each."""

    name: str  # of the folder that holds the class folders
    task: Task
    paths: Sequence[Path]
    folders: Sequence[str]
    labels: Tensor

    @property
    def described(self) -> str:
        """The number of images, and of classes if some have no images."""
        present, known = len(self.labels.unique()), len(self.task.classes)
        return f"{len(self.paths)} images" + f" ({present} of {known} classes)" * (present < known)

    def identity(self) -> Identity:
        """Hash the files and their classes. Raises InputError if a file cannot be read."""
        return images_identity(self.name, self.folders, map(file_hash, self.paths))

    def batches(
        self, framing: Framing, progress: Progress = unwatched
    ) -> Iterator[tuple[slice, Tensor]]:
        """Yield each batch of images, with its position in the sample."""
        done = 0
        for images in read_batches(self.paths, framing):
            progress(done, len(self.paths))
            yield slice(done, done := done + len(images)), images

    def balanced(self, right: Tensor) -> float:
        """Return the balanced accuracy: the mean over the classes that have images."""
        return float(
            np.mean([right[self.labels == k].double().mean() for k in self.labels.unique()])
        )


def draw_sample(collection: Collection, task: Task, limit: int | None, seed: int = 0) -> Sample:
    """Choose up to `limit` images at random, balanced across the task's classes."""
    paths, labels = zip(*labelled(collection, task.labels(collection), limit, seed), strict=True)
    folder_of = {path: name for name, inside in collection.by_class.items() for path in inside}
    folders = [folder_of[path] for path in paths]
    return Sample(collection.folder.resolve().name, task, paths, folders, torch.tensor(labels))
