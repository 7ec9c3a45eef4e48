"""The checks of a device, with faults planted in a detector on a fake card."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import certify
from certify.data.formats import read_dataset
from certify.data.images import ImageFile
from certify.defense.passes import run_passes
from certify.defense.settings import Defense
from certify.runs import frame_time
from certify.runs.cluster.model_bundle import ModelBundle
from certify.runs.device_checks import HIDDEN_PIXELS, REPEATS, SAME_AS_CPU
from certify.runs.worker import Job
from detectors import load, loading, probe
from detectors.detections import Detections
from detectors.protocol import Detector, Identity, LoadOptions
from detectors.runtimes.torch import Batched
from tests.support.scenes import FACTORY, NAMES, Blocks
from tests.support.traits import Traits

MODEL = "blocks.pt"
QUICK = {"defense": {"lines": 2}}


class OnDevice(Detector):
    """`Blocks`, on the CPU or on a card that may have a fault."""

    names = NAMES

    def __init__(self, device, precision="fp32", fault=None):
        self.identity = Identity("0" * 64, "none", "torch", device, precision)
        self.fault, self.calls, self.pixels = fault, 0, 0

    def detect(self, crops, floor):
        crops = list(crops)
        self.calls += 1
        self.pixels += sum(crop.width * crop.height for crop in crops)
        found = [Detections.of(*Blocks()([c.pixels])[0]).moved(c.left, c.top) for c in crops]
        return [self.fault(self, crops, boxes) for boxes in found] if self.fault else found


def lowered(found, amount):
    return replace(found, scores=found.scores - amount)


def batch_mean(crops):
    return np.mean([crop.pixels.mean() for crop in crops])


FAULTS = {
    "scores drift": (SAME_AS_CPU, lambda _, crops, found: lowered(found, 0.005)),
    "boxes drift": (SAME_AS_CPU, lambda _, crops, found: found.moved(1, 0)),
    "labels change": (SAME_AS_CPU, lambda _, c, f: replace(f, labels=(f.labels + 1) % 3)),
    "finds nothing": (SAME_AS_CPU, lambda _, crops, found: lowered(found, np.nan)),
    "batches drift": (SAME_AS_CPU, lambda _, crops, f: lowered(f, 0.01 * (len(crops) > 1))),
    "slight leak": (HIDDEN_PIXELS, lambda _, crops, f: lowered(f, 1e-9 * batch_mean(crops))),
    "no repeat": (REPEATS, lambda card, crops, f: lowered(f, 0.01 * (card.calls > 2))),
}


@pytest.fixture
def card(monkeypatch, tmp_path):
    """Makes MODEL load on a fake card by default. Returns the list of what has been loaded."""
    monkeypatch.chdir(tmp_path)
    Path(MODEL).write_text("weights")

    def plant(fault=None):
        loaded = []

        def load_named(name, options):
            on_cpu = options.device == "cpu"
            device = "CPU (AVX2)" if on_cpu else "Fake Card"
            loaded.append(OnDevice(device, options.precision, None if on_cpu else fault))
            return loaded[-1]

        monkeypatch.setattr(loading, "_load_named", load_named)
        return loaded

    return plant


@pytest.fixture
def image(scenes):
    return scenes.parent / "scene00.png"


def failed(result):
    return [check.name for check in result.checks if check.passed is False]


def test_a_sound_card_passes(card, image, cli):
    card(lambda _, crops, found: lowered(found, 1e-6))
    outcome = cli("doctor", MODEL, "--image", image)
    assert outcome.code == 0 and outcome.out.count("passed") == 3
    assert "Fake Card" in outcome.out and "measured with all its 80 views" in outcome.out


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_fails_its_own_check_and_stops_a_run(name, card, scenes, image, cli):
    check, fault = FAULTS[name]
    card(fault)
    result = certify.doctor(MODEL, image=image)
    assert not result and failed(result) == [check] and result.frame is None
    assert cli("doctor", MODEL, "--image", image).code == 1
    outcome = cli("run", MODEL, scenes, "--out", "run")
    assert outcome.code == 2 and check in outcome.err and "--device cpu" in outcome.err
    assert not Path("run/report.json").exists()


def test_tune_a_loaded_detector_and_a_cluster_worker_are_checked(card, scenes, image):
    card(FAULTS["scores drift"][1])
    with pytest.raises(certify.ModelError, match=SAME_AS_CPU):
        certify.tune(MODEL, scenes, max_precision_loss=3, out="tuned.yaml")
    with pytest.raises(certify.ModelError, match=SAME_AS_CPU):
        certify.run(load(MODEL), scenes)
    worker = ModelBundle.pack(MODEL, None, None, None, LoadOptions()).unpack(Path.cwd() / "node")
    file = ImageFile.read(image)
    sample = read_dataset(scenes, None, None).samples[0]
    with pytest.raises(certify.ModelError, match=SAME_AS_CPU):
        worker.do(Job(sample, file.sha256, file, Defense().settled(Traits(1)), wants_passes=True))


def test_a_run_checks_a_card_once_and_the_cpu_never(card, scenes):
    loaded = card()
    certify.run(MODEL, scenes, config=QUICK, out="card")
    certify.run(MODEL, scenes, config=QUICK, device="cpu", out="cpu")
    on_card, reference, on_cpu = loaded
    assert (on_cpu.calls, reference.calls, on_card.calls) == (8, 2, 8 + 6)


def test_an_image_without_boxes_proves_nothing(card, scenes, image, cli):
    card(FAULTS["scores drift"][1])
    Image.new("RGB", Image.open(image).size).save(image)
    outcome = cli("doctor", MODEL, "--image", image)
    assert outcome.code == 2 and "finds too little" in outcome.err
    with pytest.raises(certify.ModelError, match="scene01"):
        certify.run(MODEL, scenes, config=QUICK)


def test_rounding_is_allowed_for_the_precision_and_between_calls(card, image):
    card(lambda _, crops, found: lowered(found, 0.02))
    assert certify.doctor(MODEL, image=image, precision="bf16", config=QUICK)
    card(lambda _, crops, found: lowered(found, 0.2))
    assert failed(certify.doctor(MODEL, image=image, precision="bf16")) == [SAME_AS_CPU]
    card(lambda self, crops, found: lowered(found, 1e-7 * self.calls))
    result = certify.doctor(MODEL, image=image, config=QUICK)
    assert result and result.checks[0].detail == "within 0.001"


def test_a_factory_is_not_compared_with_the_cpu(image):
    result = certify.doctor(FACTORY, image=image, config=QUICK)
    assert result and [check.passed for check in result.checks] == [True, True, None]


def test_a_slow_frame_is_estimated_from_a_few_views(image, monkeypatch):
    detector, defense = OnDevice("Fake Card"), Defense().settled(Traits(1))
    pixels = ImageFile.read(image).decode()
    monkeypatch.setattr(frame_time, "perf_counter", lambda: detector.pixels)  # a second per pixel
    run_passes(detector, pixels, defense)
    whole_frame = detector.pixels
    frame = frame_time.time_frame(detector, pixels, defense, seconds_per_pass=1)
    assert (frame.views_timed, frame.views) == (5, 80)
    assert frame.seconds == pytest.approx(whole_frame, rel=0.05)
    assert detector.pixels - whole_frame < whole_frame / 5


@pytest.mark.parametrize("leaks", [False, True])
def test_the_test_network_finds_a_batch_that_shares_statistics(leaks, monkeypatch):
    """The runtime for CUDA runs here on the CPU, and is compared with OpenVINO."""
    real = probe.fastest_runtime
    built = []

    def batched_first(network, *arguments):
        if built:
            return real(network, *arguments)
        if leaks:
            network.register_forward_hook(lambda _, i, o: (o[0] + 1e-4 * o[0].mean(),))
        built.append(Batched(network, "fp32", torch.device("cpu")))
        built[0].device = "Fake Card"
        return built[0]

    monkeypatch.setattr(probe, "fastest_runtime", batched_first)
    result = certify.doctor(device="cpu")
    assert [check.passed for check in result.checks] == [True, not leaks, True]
