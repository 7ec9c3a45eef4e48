"""Evidence is reused unchecked only for models whose code a hash and a version number cover."""

import copy
from functools import partial, wraps
from types import MethodType

import pytest
import torch
from torchvision.models.detection.roi_heads import RoIHeads

import certify
from detectors import load
from detectors.fingerprints import runs_only_library_code, structure_hash
from tests.support.networks import SMALL_RCNN, seeded_torchvision, tiny_yolo


def mine(*_):
    raise NotImplementedError


class Offset(torch.nn.Module):
    value = 0

    def forward(self, logits):
        return logits + self.value


@pytest.fixture(scope="module")
def rcnn():
    return seeded_torchvision(SMALL_RCNN, min_size=96, max_size=128)


@pytest.mark.parametrize(
    "change",
    [
        lambda heads, _: setattr(heads, "postprocess_detections", MethodType(mine, heads)),
        lambda heads, _: setattr(heads, "postprocess_detections", partial(mine, heads)),
        lambda heads, _: setattr(heads.box_coder, "decode", mine),
        lambda heads, _: setattr(heads, "box_coder", Offset),
        lambda _, patch: patch.setattr(RoIHeads, "postprocess_detections", mine),
        lambda _, patch: patch.setattr(RoIHeads, "forward", wraps(RoIHeads.forward)(lambda: 0)),
    ],
)
def test_the_users_own_code_is_noticed(change, rcnn, monkeypatch):
    model = copy.deepcopy(rcnn)
    assert runs_only_library_code(model)
    change(model.roi_heads, monkeypatch)
    assert not runs_only_library_code(model)


def test_a_method_that_another_library_adds_to_every_module_is_not(rcnn, monkeypatch):
    monkeypatch.setattr(torch.nn.Module, "smart_apply", mine, raising=False)
    assert runs_only_library_code(rcnn)


def test_a_change_to_a_checkpoints_custom_layer_is_noticed(scenes, tmp_path, monkeypatch):
    path, run = tiny_yolo(tmp_path / "best.pt"), tmp_path / "run"
    assert load(path).identity.complete
    checkpoint = torch.load(path, weights_only=False)
    for branch in checkpoint["model"].model[-1].cv3:
        branch.append(Offset())
    torch.save(checkpoint, path)
    config = {"defense": {"lines": 2, "inner_threshold": 0.2, "edge_threshold": 0.2}}
    before = certify.run(path, scenes, limit=1, config=config, out=run)
    assert before.plain.false_boxes and not before.provenance.weights_fully_hashed

    monkeypatch.setattr(Offset, "value", -30)
    policy = {"min_certified": {"far": 0}, "allow_limit": True}
    with pytest.raises(certify.InputError, match="gives other boxes"):
        certify.gate(run, policy, model=path)
    assert not certify.run(path, scenes, limit=1, config=config, out=run).plain.false_boxes


def test_the_arguments_of_a_partial_function_are_hashed():
    first, second = torch.nn.Identity(), torch.nn.Identity()
    first.forward, second.forward = (partial(torch.clamp, max=most) for most in (1, 6))
    assert structure_hash(first) != structure_hash(second)
