import copy
import os
import stat

import pytest
import torch

from detectors import Crop, load
from detectors.huggingface import transformers
from detectors.runtimes import cache
from tests.support.compare import sample_image
from tests.support.networks import ultralytics_model


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.CACHE_VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def conversions(monkeypatch):
    calls, convert = [], cache.convert
    monkeypatch.setattr(cache, "convert", lambda *given: calls.append(1) or convert(*given))
    return calls


class OneOutput(torch.nn.Sequential):
    def forward(self, planes):
        return (super().forward(planes),)


def small():
    torch.manual_seed(0)
    return OneOutput(torch.nn.Conv2d(3, 2, 3), torch.nn.LeakyReLU(0.1)).eval()


def output_of(network):
    example = torch.ones(1, 3, 8, 8)
    runtime = cache.compile_once(network, example, (1, 3, -1, -1), "fp32")
    (output,) = runtime.map([(example[0].numpy(), None)], lambda outputs, _: outputs[0].copy())
    assert output == pytest.approx(network(example)[0][0].detach().numpy(), abs=1e-5)
    return output


def test_the_boxes_are_the_same_to_the_last_bit(yolo_file, folder, conversions, monkeypatch):
    first, second = (load(yolo_file, device="cpu") for _ in range(2))
    (entry,) = folder.iterdir()
    assert len(conversions) == 1 and stat.S_IMODE(entry.stat().st_mode) == 0o600
    monkeypatch.setenv(cache.CACHE_VARIABLE, "off")
    without = load(yolo_file, device="cpu")
    assert len(conversions) == 2 and first.identity == second.identity == without.identity
    found = [
        each.detect([Crop.whole(sample_image())], 0.01)[0] for each in (first, second, without)
    ]
    assert len(found[0]) and found[0].equals(found[1]) and found[0].equals(found[2])


def test_an_entry_that_would_round_differently_is_not_kept(yolo_file, folder, monkeypatch):
    monkeypatch.setattr(cache, "_EXACT_DIVISION", "renamed by a later OpenVINO")
    load(yolo_file, device="cpu")
    assert not list(folder.iterdir())


def test_other_weights_or_settings_get_their_own_entry(folder):
    changed = [small() for _ in range(3)]
    changed[1][0].bias.data += 1
    changed[2][1].negative_slope = 0.5
    assert len({output_of(network).tobytes() for network in changed}) == 3


def test_an_entry_of_another_network_is_not_used(folder, monkeypatch):
    monkeypatch.setattr(cache, "_key", lambda *_: "the same for all")
    other = small()
    other[0].bias.data += 1
    assert not (output_of(small()) == output_of(other)).all()


def test_a_renamed_entry_is_not_used_even_if_its_network_is_almost_the_same(folder, conversions):
    networks = small(), small()
    networks[1][0].bias.data += 1e-6
    for network in networks:
        output_of(network)
    first, second = folder.iterdir()
    first.replace(second)
    for network in networks:
        output_of(network)
    assert len(conversions) == 4


def test_a_transformers_config_is_part_of_the_name():
    networks = small(), small()
    for network, stage in zip(networks, ("stage3", "stage4"), strict=True):
        network.config = transformers.ResNetConfig(out_features=[stage])
    assert cache._key(networks[0]) != cache._key(networks[1])


def test_a_model_with_a_hook_is_never_cached(yolo_file, folder):
    model = copy.deepcopy(ultralytics_model(yolo_file))
    model.model.model[0].register_forward_hook(lambda _, __, output: output * 2)
    load(model, device="cpu")
    assert not folder.exists()


@pytest.mark.parametrize("kept", [0, 100, None])
def test_a_damaged_entry_is_replaced(kept, folder, conversions):
    network = small()
    output_of(network)
    (entry,) = folder.iterdir()
    weight = network[0].weight.detach().numpy().tobytes()[:8]
    entry.write_bytes(entry.read_bytes().replace(weight, bytes(8))[:kept])
    output_of(network)
    output_of(network)
    assert len(conversions) == 2


def test_a_folder_that_cannot_be_made_costs_only_time(folder):
    folder.write_text("mine")
    output_of(small())
    assert folder.read_text() == "mine"


def test_only_its_own_oldest_entries_are_deleted(folder, monkeypatch):
    monkeypatch.setattr(cache, "ENTRIES_KEPT", 2)
    folder.mkdir()
    mine, oldest, newer = (folder / f"{name}.openvino.zip" for name in ("a", "a" * 64, "b" * 64))
    for time, path in enumerate((mine, oldest, newer)):
        path.touch()
        os.utime(path, (time, time))
    output_of(small())
    assert [path.exists() for path in (mine, oldest, newer)] == [True, False, True]
