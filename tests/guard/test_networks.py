import numpy as np
import pytest
import torch

from certify.defense.guard.bagnet import BagNet
from certify.defense.guard.guard import run_network, start_runtime
from certify.defense.guard.tiles import TileNetwork


def noise(size):
    return np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), dtype=np.uint8)


def given_up(reach, pixel):
    return (reach[:, 0] <= pixel) & (pixel <= reach[:, 1])


@pytest.mark.parametrize("size", [(416, 277), (61, 100), (1000, 333), (5, 3)])
@pytest.mark.parametrize("axis", [0, 1])
def test_no_pixel_passes_the_resize_into_a_cell_that_the_proof_keeps(size, axis):
    """Every row and column of pixels in turn, through each network's real resizing."""
    image, tiles, bagnet = noise(size), TileNetwork(1), BagNet.__new__(BagNet)
    shape = [len(reach) for reach in tiles.reach(*size)[::-1]]
    clean_tiles, (clean_frame,) = np.concatenate(tiles.inputs(image)), bagnet.inputs(image)
    for pixel in range(size[axis]):
        changed = image.copy()
        np.moveaxis(changed, 1 - axis, 0)[pixel] ^= 255
        differs = (
            (np.concatenate(tiles.inputs(changed)) != clean_tiles)
            .reshape(*shape, -1)
            .any(axis=(axis, 2))
        )
        assert not (differs & ~given_up(tiles.reach(*size)[axis], pixel)).any()
        resized = (bagnet.inputs(changed)[0] != clean_frame).any(axis=(axis, 2))
        differs = np.array([resized[start : start + 33].any() for start in range(0, 384, 8)])
        assert not (differs & ~given_up(bagnet.reach(*size)[axis], pixel)).any()


@pytest.mark.parametrize("make", [TileNetwork, BagNet])
def test_a_patch_changes_only_the_cells_that_the_proof_gives_up(make):
    torch.manual_seed(0)
    network, size = make(2), (500, 375)
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(layer.weight, 0.5, 1)
    runtime = start_runtime(network, None)
    x_reach, y_reach = network.reach(*size)

    def logits(image):
        return np.concatenate(run_network(network, runtime, image)).reshape(
            len(y_reach), len(x_reach), -1
        )

    clean = logits(noise(size))
    for x, y in ((0, 0), (191, 149), (468, 200)):
        patched = noise(size)
        patched[y : y + 32, x : x + 32] = 255
        columns, rows = (
            (reach[:, 0] < at + 32) & (at <= reach[:, 1])
            for reach, at in ((x_reach, x), (y_reach, y))
        )
        differs = (logits(patched) != clean).any(axis=2)
        assert differs.any() and not (differs & ~np.outer(rows, columns)).any()
