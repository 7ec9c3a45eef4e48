"""A study's classifiers: trained once, and reused for the same images and settings."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from certify.art.brain.evolution import train_brain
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
class Plan:
    backbone: str
    recipe: Recipe
    generations: int
    population: int
    queries: int
    limit: int | None
    seed: int
    device: str | None


@dataclass(frozen=True)
class Shelf:
    folder: Path
    training: Collection
    plan: Plan

    def cnn(self, medium: str, stages: Stages) -> Cnn:
        plan, weights = self.plan, self.plan.backbone.partition("@")[2]
        start = file_hash(Path(weights).expanduser()) if weights else None
        file = self._file(f"{medium}-cnn", plan.backbone, start, plan.recipe.model_dump())
        if not file.exists():
            train_cnn(
                self.training,
                medium,
                plan.backbone,
                plan.recipe,
                file,
                seed=plan.seed,
                device=plan.device,
                stages=stages,
            )
        return with_gradients(load_model(file, plan.device))

    def brain(self, medium: str, stages: Stages) -> Classifier:
        plan = self.plan
        file = self._file(f"{medium}-brain", plan.generations, plan.population)
        if not file.exists():
            train_brain(
                self.training,
                medium,
                file,
                generations=plan.generations,
                population=plan.population,
                seed=plan.seed,
                stages=stages,
            )
        return load_model(file)

    def _file(self, name: str, *settings: object) -> Path:
        key = short_hash(digest([self._content, self.plan.seed, *settings]))
        return self.folder / f"{name}-{key}.safetensors"

    @cached_property
    def _content(self) -> str:
        by_class = self.training.by_class.items()
        return digest({name: [file_hash(p) for p in paths] for name, paths in by_class})
