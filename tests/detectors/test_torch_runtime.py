import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from detectors import Crop, ModelError, load
from detectors.runtimes.torch import choose_device, exact_inference, find_device, torch_threads
from tests.support.compare import sample_image
from tests.support.networks import tiny_huggingface

CPU = torch.device("cpu")


def flags():
    return torch.backends.cudnn.conv.fp32_precision, torch.backends.cudnn.benchmark


def test_overlapping_calls_stay_exact_and_restore_the_flags(monkeypatch):
    assert flags()[0] != "ieee"
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    before = flags()
    second_began, first_ended = threading.Event(), threading.Event()

    def second():
        with exact_inference(CPU):
            second_began.set()
            first_ended.wait()
            return flags()

    with ThreadPoolExecutor(1) as pool:
        with exact_inference(CPU):
            running = pool.submit(second)
            second_began.wait()
        first_ended.set()
    assert running.result() == ("ieee", False)
    assert flags() == before


def test_a_compiled_model_uses_one_thread_per_view_whatever_the_caller_set(rcnn):
    with torch_threads(1):
        identity = load(rcnn, device="cpu").identity
    with torch_threads(2):
        detector, counts = load(rcnn, device="cpu"), set()
        for part in (detector.model.transform, detector.model.roi_heads):
            part.register_forward_hook(lambda *_: counts.add(torch.get_num_threads()))
        detector.detect([Crop.whole(sample_image()[:32])] * 4, 0.5)
        assert (counts, torch.get_num_threads(), detector.identity) == ({1}, 2, identity)


@pytest.mark.parametrize("family", ["torchvision", "huggingface"])
def test_the_thread_count_is_recorded_and_kept(family, rcnn, tmp_path):
    model = f"hf:{tiny_huggingface(tmp_path, {'height': 64, 'width': 64})}"
    if family == "torchvision":
        model = copy.deepcopy(rcnn)
        model.backbone.register_forward_hook(lambda *_: None)  # keeps it in PyTorch
    with torch_threads(1):
        detector = load(model, device="cpu")
    counts = []
    detector.model.register_forward_hook(lambda *_: counts.append(torch.get_num_threads()))
    with torch_threads(2):
        detector.detect([Crop.whole(sample_image()[:32])], 0.5)
        assert (counts, torch.get_num_threads()) == ([1], 2)
        assert load(model, device="cpu").identity != detector.identity


def test_a_number_names_a_cuda_device(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr("detectors.runtimes.torch._try_kernels", lambda device: None)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: f"card {device.index}")
    assert choose_device("0") == choose_device("cuda:0") == torch.device("cuda:0")
    assert [find_device(name) for name in ("card 1", "CPU (AVX2)", "x")] == ["cuda:1", "cpu", None]
    for name, cause in [("2", "no CUDA device"), ("0,1", "must be"), ("mps", "must be")]:
        with pytest.raises(ModelError, match=cause):
            choose_device(name)


@pytest.mark.parametrize("device", [None, "cuda", "0"])
@pytest.mark.parametrize(
    "error",
    [
        torch.AcceleratorError("CUDA error: no kernel image is available\nCompile with"),
        RuntimeError("The NVIDIA driver on your system is too old"),
        torch.cuda.DeferredCudaCallError("CUDA call failed lazily at initialization"),
    ],
)
def test_an_unusable_card_names_the_cpu(device, error, monkeypatch):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", fail)
    with pytest.raises(ModelError, match=f"{str(error)[:20]}.*--device cpu"):
        choose_device(device)
    assert choose_device("cpu") == CPU


def test_a_card_that_computes_is_accepted(monkeypatch):
    ones, devices = torch.ones, []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", lambda *size, device: devices.append(device) or ones(size))
    assert {choose_device("cuda")} == set(devices) == {torch.device("cuda")}
