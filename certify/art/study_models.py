"""A study's classifiers. They are trained once, and reused for the same images and settings."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from certify.art.brain.evolution import train_brain
from certify.art.brain.pooling import POOLING
from certify.art.classifier import Classifier
from certify.art.cnn import Cnn, with_gradients
from certify.art.folders import Collection
from certify.art.model_file import load_model
from certify.art.recipe import Recipe
from certify.art.training import train_cnn
from certify.evidence.record import digest, short_hash
from certify.files import file_hash
from certify.progress import Stages


@dataclass(frozen=True)
class StudyOptions:
    """The options of `certify art study`."""

    backbone: str
    recipe: Recipe
    generations: int
    population: int
    queries: int
    limit: int | None
    trim_margins: bool
    seed: int
    device: str | None


@dataclass(frozen=True)
class ModelCache:
    """A folder of trained models, each named by a hash of its data and settings."""

    folder: Path
    training: Collection
    options: StudyOptions

    def cnn(self, medium: str, stages: Stages) -> Cnn:
        """Load the CNN for this class, training it first if needed."""
        options, weights = self.options, self.options.backbone.partition("@")[2]
        start = file_hash(Path(weights).expanduser()) if weights else None
        file = self._file(f"{medium}-cnn", options.backbone, start, options.recipe.model_dump())
        if not file.exists():
            train_cnn(
                self.training,
                medium,
                options.backbone,
                options.recipe,
                file,
                trim_margins=options.trim_margins,
                seed=options.seed,
                device=options.device,
                stages=stages,
            )
        return with_gradients(load_model(file, options.device))

    def brain(self, medium: str, stages: Stages) -> Classifier:
        """Load the Brain Programming model for this class, training it first if needed."""
        options = self.options
        file = self._file(f"{medium}-brain", options.generations, options.population, POOLING)
        if not file.exists():
            train_brain(
                self.training,
                medium,
                file,
                generations=options.generations,
                population=options.population,
                trim_margins=options.trim_margins,
                seed=options.seed,
                stages=stages,
            )
        return load_model(file)

    def _file(self, name: str, *settings: object) -> Path:
        key = short_hash(
            digest([self._content, self.options.seed, self.options.trim_margins, *settings])
        )
        return self.folder / f"{name}-{key}.safetensors"

    @cached_property
    def _content(self) -> str:
        by_class = self.training.by_class.items()
        return digest({name: [file_hash(p) for p in paths] for name, paths in by_class})
