"""Keeping converted networks between commands, because a conversion takes seconds.

An entry is named by everything that went into it: the weights, the layers' settings, their source
code and the libraries' versions. Before use, it is also compared with the network in PyTorch.
"""

import contextlib
import hashlib
import inspect
import json
import os
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from platformdirs import user_cache_path

from detectors.fingerprints import structure_hash
from detectors.protocol import Precision, versions
from detectors.runtimes import Image, Outputs
from detectors.runtimes.openvino import OpenVino, convert, ov
from detectors.runtimes.torch import exact_inference, weights_hash

CACHE_VARIABLE = "PATCHCERT_CACHE"  # a folder, or "off"
ENTRIES_KEPT = 8
_SUFFIX = ".openvino.zip"
# OpenVINO does not save this mark. Without it, a division is folded into the weights.
_EXACT_DIVISION = "nonconvertable_divide_0"
_UNREADABLE = (OSError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)
_ROUNDING = {"fp32": 1e-3, "bf16": 0.05, "fp16": 0.05}  # as a share of an output's norm
_LIBRARIES = ("openvino", "torch", "torchvision", "ultralytics", "transformers", "timm")


def compile_once(
    network: torch.nn.Module, example: torch.Tensor, shape: tuple[int, ...], precision: Precision
) -> OpenVino:
    """Convert and compile a network, or reuse an earlier conversion.

    The arguments are those of `convert` and `OpenVino`. The network must have no hooks or custom
    code, because the entry's name would not cover them.
    """
    chosen = os.environ.get(CACHE_VARIABLE)
    if chosen == "off":
        return OpenVino(convert(network, example, shape), precision)
    folder = Path(chosen).expanduser() if chosen else user_cache_path("patchcert")
    entry = folder / f"{_key(network, example.shape, example.dtype, shape, precision)}{_SUFFIX}"
    noise = np.random.default_rng(0).integers(0, 256, example.shape).astype(example.numpy().dtype)
    noise = noise / 128 - 1 if example.is_floating_point() else noise
    with contextlib.suppress(*_UNREADABLE):
        stored = OpenVino(_read(entry), precision)
        if _computes(network, noise, _outputs(stored, noise), _ROUNDING[precision]):
            return stored
    model = convert(network, example, shape)
    runtime = OpenVino(model, precision)
    with contextlib.suppress(OSError, RuntimeError):  # a read-only or full disk costs only time
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            written = _write(model, Path(scratch, entry.name))
            stored = OpenVino(_read(written), precision)
            # Evidence must not depend on whether the cache was used, even in the last digit.
            if all(map(np.array_equal, _outputs(runtime, noise), _outputs(stored, noise))):
                written.replace(entry)
        _delete_oldest(folder)
    return runtime


def _key(network: torch.nn.Module, *options: object) -> str:
    # Transformers' layers read some settings from a config object, which is not in the structure.
    configs = [str(getattr(layer, "config", "")) for layer in network.modules()]
    facts = weights_hash(network), structure_hash(network), configs, versions(*_LIBRARIES)
    digest = hashlib.sha256(repr([facts, options]).encode())
    for buffer in network.buffers():  # the state dict can leave some out
        digest.update(buffer.cpu().numpy().tobytes())
    kinds = {kind for layer in network.modules() for kind in type(layer).__mro__[:-1]}
    sources = {Path(inspect.getfile(kind)) for kind in kinds}
    for source in sorted(sources | set(Path(__file__).parents[1].rglob("*.py"))):
        digest.update(source.read_bytes())
    return digest.hexdigest()


def _read(entry: Path) -> Any:
    with zipfile.ZipFile(entry) as archive:  # its checksums show any damage
        archive.getinfo(entry.name)  # raises KeyError for a file that was renamed
        model = ov.Core().read_model(archive.read("model.xml"), archive.read("model.bin"))
        exact = json.loads(archive.read("exact_divisions.json"))
    for node in model.get_ops():
        if node.get_friendly_name() in exact:
            node.get_rt_info()[_EXACT_DIVISION] = ""
    with contextlib.suppress(OSError):
        os.utime(entry)  # the entries that were used last are kept
    return model


def _write(model: Any, entry: Path) -> Path:
    folder = entry.parent
    ov.save_model(model, folder / "model.xml", compress_to_fp16=False)
    exact = [op.get_friendly_name() for op in model.get_ops() if _EXACT_DIVISION in op.rt_info]
    entry.touch(mode=0o600)  # it holds the user's weights
    with zipfile.ZipFile(entry, "w") as archive:
        archive.writestr(entry.name, "")
        archive.writestr("exact_divisions.json", json.dumps(exact))
        for member in ("model.xml", "model.bin"):
            archive.write(folder / member, member)
    return entry


def _outputs(runtime: OpenVino, batch: Image) -> Outputs:
    return runtime.map([(batch[0], None)], lambda outputs, _: list(map(np.copy, outputs)))[0]


def _computes(network: torch.nn.Module, batch: Image, outputs: Outputs, rounding: float) -> bool:
    """Whether these are the network's outputs for a batch of one."""
    with exact_inference(torch.device("cpu")):
        expected = [output[0].numpy() for output in network(torch.from_numpy(batch))]
    return [a.shape for a in outputs] == [b.shape for b in expected] and all(
        np.linalg.norm(a - b) <= rounding * np.linalg.norm(b)
        for a, b in zip(outputs, expected, strict=True)
    )


def _delete_oldest(folder: Path) -> None:
    entries = folder.glob("[0-9a-f]" * 64 + _SUFFIX)
    for old in sorted(entries, key=os.path.getmtime)[:-ENTRIES_KEPT]:
        old.unlink()
