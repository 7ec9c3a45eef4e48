"""The initial weights and the training loss of each objectness network."""

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import safetensors.torch
import torch
from torch.nn.functional import cross_entropy

from certify.data.dataset import Sample
from certify.data.images import ImageFile
from certify.defense.guard.bagnet import BagNet
from certify.defense.guard.guard import run_network, start_runtime
from certify.defense.guard.tiles import TileNetwork
from certify.files import write_whole
from certify.progress import Progress
from detectors.boxes import Boxes, Ints, area, intersection
from detectors.checkpoints import read_checkpoint, unwrap
from detectors.errors import blaming

BACKBONE = "timm/resnet18.a1_in1k"
_IGNORED = -100  # torch's label for "leave out of the loss"


class Objective(Protocol):
    """A network, with everything that is needed to train it."""

    network: torch.nn.Module
    batch_size: int
    learning_rate: float
    has_head: bool  # whether the starting weights already score these classes

    def prepare(self, folder: Path, progress: Progress) -> None:
        """Do any one-time work. Files in `folder` are kept for a resumed training."""

    def loss(self, images: Sequence[int]) -> torch.Tensor:
        """Return the loss on the training images with these indices."""


class TileObjective:
    """Each tile is trained to predict the class of the smallest box that covers half of it."""

    batch_size = 16
    learning_rate = 2e-3
    has_head = False

    def __init__(
        self, samples: list[Sample], classes: list[str], weights: Path | None, device: torch.device
    ) -> None:
        self._samples, self._classes, self._device = samples, classes, device
        self._tiles = TileNetwork(len(classes))
        self.network: torch.nn.Module = self._tiles
        with blaming(str(weights or BACKBONE)):
            state = unwrap(read_checkpoint(weights), "layer1.") if weights else _download_backbone()
            self._tiles.features.resnet.load_state_dict(
                {k: v for k, v in state.items() if not k.startswith("fc.")}
            )
        self._files: list[Path] = []
        self._targets = [torch.from_numpy(self._tile_classes(sample)) for sample in samples]

    def prepare(self, folder: Path, progress: Progress) -> None:
        """Compute the frozen backbone's features once for each image."""
        self._files = [folder / f"{index}.npy" for index in range(len(self._samples))]
        todo = [
            (s, file)
            for s, file in zip(self._samples, self._files, strict=True)
            if not file.exists()
        ]
        runtime = start_runtime(self._tiles, str(self._device), self._tiles.features)
        for done, (sample, file) in enumerate(todo, len(self._files) - len(todo)):
            progress(done, len(self._files))
            features = run_network(self._tiles, runtime, ImageFile.read(Path(sample.path)).decode())
            content = io.BytesIO()
            np.save(content, np.concatenate(features).astype(np.float16))
            write_whole(file, content.getvalue())

    def loss(self, images: Sequence[int]) -> torch.Tensor:
        """Return the cross-entropy on a random sample of these images' tiles."""
        features = torch.from_numpy(
            np.concatenate([np.load(self._files[index]) for index in images])
        )
        targets = torch.cat([self._targets[index] for index in images])
        # Some tiles from many images train better than all tiles from a few.
        chosen = torch.randperm(len(targets))[:512]
        logits = self._tiles.head(features[chosen].float().to(self._device))
        return cross_entropy(logits, targets[chosen].to(self._device), reduction="sum") / len(
            chosen
        )

    def _tile_classes(self, sample: Sample) -> Ints:
        columns, rows = self._tiles.reach(sample.width, sample.height)
        tiles = np.array([(x1, y1, x2 + 1, y2 + 1) for y1, y2 in rows for x1, x2 in columns], float)
        boxes, labels = _labelled(sample, self._classes)
        if not len(boxes):
            return np.full(len(tiles), len(self._classes))
        covered = intersection(tiles, boxes) / area(tiles)[:, None]
        smallest = labels[np.where(covered >= 0.5, area(boxes), np.inf).argmin(axis=1)]
        most = covered.max(axis=1)
        return np.select([most >= 0.5, most <= 0.1], [smallest, len(self._classes)], _IGNORED)


class BagNetObjective:
    """As published: cross-entropy on the mean clipped logits of each box and of the background."""

    batch_size = 1
    learning_rate = 3e-4

    def __init__(
        self, samples: list[Sample], classes: list[str], weights: Path | None, device: torch.device
    ) -> None:
        self._samples, self._classes, self._device = samples, classes, device
        self._bagnet = BagNet(len(classes))
        self.network: torch.nn.Module = self._bagnet
        self.has_head = False
        torch.nn.init.ones_(self._bagnet.fc.bias)  # a logit clipped at 0 has no gradient
        if weights:
            with blaming(str(weights)):
                state = unwrap(read_checkpoint(weights), "layer1.")
                self.has_head = len(state["fc.bias"]) == len(classes) + 1
                if not self.has_head:  # replace the ImageNet head
                    state |= self._bagnet.fc.state_dict(prefix="fc.")
                self._bagnet.load_state_dict(state)

    def prepare(self, folder: Path, progress: Progress) -> None:
        """All layers are trained, so nothing can be computed in advance."""

    def loss(self, images: Sequence[int]) -> torch.Tensor:
        """Return the loss on one image."""
        (index,) = images
        sample = self._samples[index]
        (frame,) = self._bagnet.inputs(ImageFile.read(Path(sample.path)).decode())
        (logits,) = self._bagnet(torch.from_numpy(frame)[None].to(self._device))
        xs, ys = (reach.mean(axis=1) for reach in self._bagnet.reach(sample.width, sample.height))
        boxes, labels = _labelled(sample, self._classes)
        x1, y1, x2, y2 = boxes.T[:, :, None]
        inside = ((y1 <= ys) & (ys <= y2))[:, :, None] & ((x1 <= xs) & (xs <= x2))[:, None, :]
        regions = np.concatenate([inside, ~inside.any(axis=0, keepdims=True)]).reshape(
            len(boxes) + 1, -1
        )
        sizes = regions.sum(axis=1)
        targets = np.where(sizes > 0, np.append(labels, len(self._classes)), _IGNORED)
        weights = torch.from_numpy(regions / np.maximum(sizes, 1)[:, None]).float().to(self._device)
        means = weights @ logits[0].flatten(0, 1).clamp(min=0)
        return cross_entropy(
            means, torch.from_numpy(targets).to(self._device), reduction="sum"
        ) / len(targets)


def _labelled(sample: Sample, classes: list[str]) -> tuple[Boxes, Ints]:
    boxes = np.array([label.box for label in sample.labels], np.float64).reshape(-1, 4)
    labels = [
        classes.index(label.name) if label.name in classes else _IGNORED for label in sample.labels
    ]
    return boxes, np.array(labels, np.int64)


def _download_backbone() -> dict[str, torch.Tensor]:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download

    return safetensors.torch.load_file(hf_hub_download(BACKBONE, "model.safetensors"))
