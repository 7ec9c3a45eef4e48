import numpy as np
import pytest
import torch

from certify.attacks.patches import Patches, descend


@pytest.mark.parametrize("position", [(2, 1), (-2, -1), (6, 5), (-3, 5)])
def test_a_patch_may_hang_over_any_border(position):
    content = torch.arange(1, 37.0).reshape(1, 3, 3, 4)
    padded = np.zeros((16, 18, 3), np.uint8)
    padded[5 + position[1] :, 5 + position[0] :][:3, :4] = content[0].permute(1, 2, 0)
    image = np.zeros((6, 8, 3), np.uint8)
    assert (Patches(content, [position]).pasted(image) == padded[5:11, 5:13]).all()
    assert not image.any()


@pytest.mark.parametrize(
    ("moves", "last"), [("none", (0, 0)), ("random", (6, 0)), ("full", (6, 0))]
)
def test_content_and_position_both_improve_within_what_is_allowed(moves, last):
    weights = torch.arange(1, 21.0).expand(3, 4, 20)
    start = Patches(torch.full((1, 3, 4, 4), 100.0), [(0, 0)])
    steps = descend(
        torch.zeros(3, 4, 20),
        start,
        lambda image: -(weights * image).sum(),
        lambda at: 0 <= at[0] <= 6 and at[1] == 0,
        200,
        moves,
        np.random.default_rng(0),
    )
    *_, final = steps
    assert (final.positions, final.content.unique().tolist()) == ([last], [255])
