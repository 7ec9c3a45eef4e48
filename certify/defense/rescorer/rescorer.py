"""A trained rescorer, and its file."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch.nn.functional import interpolate

from certify.data.attributes import folded
from certify.defense.rescorer.info import RescorerIdentity, RescorerInfo
from certify.defense.rescorer.network import SIDE, CropRunner, Features, Network, network_input
from certify.errors import ModelError
from certify.files import reading
from certify.tensor_files import read_description, write_tensors
from detectors.boxes import Floats, Ints
from detectors.errors import blaming
from detectors.protocol import Pixels, versions
from detectors.runtimes import describe_fp32

_HEADER_KEY = "patchcert.rescorer"
# The head's log-odds for a box's class. At the neutral value, the box keeps its detector's score.
_LEAST_LOG_ODDS, _NEUTRAL_LOG_ODDS, _MOST_LOG_ODDS = -20, -1.5, 4
_OBJECTS_FOR_HALF_TRUST = 10


class Rescorer:
    """Says how much more or less likely each box is to be part of an object of its class.

    Args:
        source: The file that `certify rescorer train` wrote.
        device: "cpu", "cuda" or "cuda:N". Default: CUDA if it is available.

    Raises:
        InputError: The file cannot be read, or is not a rescorer.
        ModelError: Its weights cannot be loaded.
    """

    def __init__(self, source: str | os.PathLike[str], device: str | None = None) -> None:
        path = Path(source).expanduser()
        with reading(path):
            content = path.read_bytes()
            hint = "not a rescorer; make one with `certify rescorer train`"
            info = RescorerInfo.model_validate_json(read_description(content, _HEADER_KEY, hint))
        with blaming(str(path)):
            self._network = Network(Features(info.backbone), len(info.objects))
            self._network.load_state_dict(safetensors.torch.load(content))
            self._run = CropRunner(self._network, device)
        objects = torch.tensor(list(info.objects.values()), dtype=torch.float64)
        self._trust = objects / (objects + _OBJECTS_FOR_HALF_TRUST)
        libraries = versions("torch", "transformers", "opencv-python")
        self.identity = RescorerIdentity(
            source=os.fspath(source),
            sha256=hashlib.sha256(content).hexdigest(),
            runtime=describe_fp32(self._run.runtime, libraries),
            info=info,
        )

    def classes_of(self, names: Sequence[str]) -> Ints:
        """Return the head's class for each of a detector's labels, or -1 where it has none.

        Raises:
            ModelError: The rescorer knows none of the detector's classes.
        """
        known = {folded(name): row for row, name in enumerate(self.identity.info.objects)}
        classes = np.array([known.get(folded(name), -1) for name in names], np.int64)
        if (classes < 0).all():
            raise ModelError(
                f"{self.identity.source}: this rescorer knows none of the detector's classes; "
                "train one for this detector with `certify rescorer train`"
            )
        return classes

    def __call__(self, image: Pixels, rects: Ints, classes: Ints) -> Floats:
        """Return the log-odds to add for each crop of the image, given its class of the head."""
        if not len(rects):
            return np.empty(0)
        distinct, which = np.unique(rects, axis=0, return_inverse=True)
        logits = self._run(network_input(image, rect) for rect in distinct.tolist())
        # Row by row, since even a vectorised `exp` can round by the length of its input.
        return np.array(
            [
                self._adjustment(torch.from_numpy(logits[row]), kind).item()
                for row, kind in zip(which.ravel().tolist(), classes.tolist(), strict=True)
            ]
        )

    def trace(self, planes: torch.Tensor, rects: Ints, classes: Ints) -> torch.Tensor:
        """For an attacker: nearly the same values, with gradients to the (3, H, W) image."""
        frames = [
            interpolate(planes[None, :, y1:y2, x1:x2], SIDE, mode="bilinear", antialias=True)
            for x1, y1, x2, y2 in rects.tolist()
        ]
        device = self._network.head.weight.device
        (logits,) = self._network(torch.cat(frames).permute(0, 2, 3, 1).to(device))
        return torch.stack(list(map(self._adjustment, logits.cpu(), classes.tolist())))

    def _adjustment(self, logits: torch.Tensor, kind: int) -> torch.Tensor:
        others = torch.cat([logits[:kind], logits[kind + 1 :]]).double()
        log_odds = (logits[kind] - others.logsumexp(dim=0)).nan_to_num(_NEUTRAL_LOG_ODDS)
        bounded = log_odds.clamp(_LEAST_LOG_ODDS, _MOST_LOG_ODDS)
        return self._trust[kind] * (bounded - _NEUTRAL_LOG_ODDS)


def save_rescorer(path: Path, network: Network, info: RescorerInfo) -> None:
    """Write all the network's weights, so that using the file needs no download."""
    write_tensors(path, network.state_dict(), _HEADER_KEY, info)
