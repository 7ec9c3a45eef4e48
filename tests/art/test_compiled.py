"""The compiled network against the original one, shown one masked image at a time."""

from itertools import combinations_with_replacement

import numpy as np
import pytest
import torch

from certify.art.cnn import Cnn, CnnDescription
from certify.art.masking.compiled import CompiledCnn, fastest_scorer
from certify.art.masking.masked import Masked, leads
from certify.art.model_file import load_model
from certify.errors import InputError
from certify.proof.threat import PixelPatch
from tests.support.gallery import CLASSES, picture


@pytest.fixture(scope="module")
def model(cnn_file):
    """Centred on the test images, so that its votes differ however well it was trained."""
    model, rng = load_model(cnn_file, "cpu"), np.random.default_rng(0)
    oracles = (Masked(model, picture(kind, rng, (40, 29)), PixelPatch(9, 7), 3) for kind in CLASSES)
    images = torch.cat([oracle.under([(0, 0)]) for oracle in oracles])
    model.network[-1].bias.data -= model.scores(images).mean(dim=0)
    return model


@pytest.fixture(scope="module")
def compiled(model):
    compiled = fastest_scorer(model)
    assert isinstance(compiled, CompiledCnn)
    return compiled


def test_votes_equal_those_of_the_original_network(model, compiled):
    rng, labels = np.random.default_rng(0), set()
    for kind in CLASSES:
        oracle = Masked(compiled, picture(kind, rng, (40, 29)), PixelPatch(9, 7), 3)
        pairs = list(combinations_with_replacement(range(oracle.masks), 2))
        for pair, vote in zip(pairs, oracle.votes(pairs), strict=True):
            (scores,) = model.scores(oracle.under([pair]))
            second, best = sorted(scores.tolist())[-2:]
            assert vote == (scores.argmax(), best - second > 1e-3 * max(1, scores.abs().max()))
            labels.add(vote.label)
    assert len(labels) > 1


def test_the_original_network_decides_a_close_vote(model, compiled, monkeypatch):
    images = torch.full((3, 3, 32, 32), 80, dtype=torch.uint8)
    original = compiled.scores(images)
    rows = np.float32([[0, 1.0015, 1], [0, np.nan, 0], [9, 0, 0]])
    monkeypatch.setattr(compiled._runtime, "map", lambda *_: [rows])
    scores = compiled.scores(images)
    assert torch.allclose(scores[:2], original[:2], atol=1e-4) and scores[2].tolist() == [9, 0, 0]
    assert leads(scores).isfinite().all()


@pytest.mark.parametrize("error", [0.01, np.nan])
def test_a_wrongly_compiled_network_certifies_nothing(model, compiled, monkeypatch, error):
    monkeypatch.setattr(compiled, "_checked", False)
    monkeypatch.setattr(model, "scores", lambda images, real=model.scores: real(images) + error)
    with pytest.raises(InputError, match="nothing can be certified"):
        compiled.scores(torch.zeros(2, 3, 32, 32, dtype=torch.uint8))


def test_other_classifiers_are_not_compiled(model, brain_file):
    other = CnnDescription(format=2, task=model.description.task, side=32, backbone="timm:test_vit")
    for classifier in (load_model(brain_file), Cnn(other, "cpu")):
        assert fastest_scorer(classifier) is classifier
