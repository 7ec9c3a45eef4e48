import itertools
import shutil

import numpy as np
import pytest
from PIL import Image

import certify
from certify.review.explain import explain
from tests.support.labelled import write
from tests.support.scenes import FACTORY, HEIGHT, WIDTH


def thresholds(value):
    return {"defense": {"inner_threshold": value, "edge_threshold": value}}


@pytest.mark.parametrize("patch", ["1%", "9x30px", "40px"])
def test_the_unsafe_area_is_every_position_that_no_witness_hides(patch, finished):
    certify.rederive(finished, patch=patch)
    for explained in explain(finished, "scene01.png").objects:
        (w, h), views = explained.patch, [witness.view for witness in explained.item.witnesses]
        unsafe = [
            (x + w / 2, y + h / 2)
            for x, y in itertools.product(range(1 - w, WIDTH), range(1 - h, HEIGHT))
            if all(x + w > x1 and y + h > y1 and x < x2 and y < y2 for x1, y1, x2, y2 in views)
        ]
        expected = (*min(unsafe), *np.add(max(unsafe), 1)) if unsafe else None
        assert explained.unsafe_centres == expected
        assert bool(explained.failing_sides) == (not explained.item.anywhere)
        assert any(s.location == "far" for s in explained.failing_sides) == (not explained.item.far)


def test_a_near_miss_is_the_score_at_which_its_side_is_settled(finished):
    def far_sides(threshold):
        certify.rederive(finished, config=thresholds(threshold))
        green = explain(finished, "scene00.png", [2]).objects[0]
        return {s.side: s.near_miss for s in green.failing_sides if s.location == "far"}

    miss = far_sides(0.9)["left"]
    assert (miss.name, miss.reason) == ("green", "it needs more than 0.9")
    assert "left" in far_sides(miss.score)
    assert "left" not in far_sides(miss.score - 1e-6)


def test_a_box_of_another_class_is_named(finished):
    certify.rederive(finished, config={"class_map": {"green": "blue"}})
    sides = explain(finished, "scene00", [2]).objects[0].failing_sides
    assert {(s.near_miss.name, s.near_miss.reason) for s in sides if s.near_miss} == {
        ("green", "it has the wrong class")
    }


def shows_green_block(path):
    pixels = np.array(Image.open(path).convert("RGB")).astype(int)
    return ((pixels[..., 1] == 255) & (pixels[..., 0] < 90)).sum() > 1000


def test_the_command_draws_only_what_it_may(cli, scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    certify.run(FACTORY, scenes, out="run")
    outcome = cli("explain", "run", "scene01")
    assert (outcome.code, "Best near miss: blue, score 0.325" in outcome.out) == (0, True)
    assert shows_green_block("explain-scene01.png")

    moved = shutil.move(scenes.with_name("scene01.png"), tmp_path / "elsewhere.png")
    assert "frames are blank" in cli("explain", "run", "scene01.png", "--object", 1).out
    assert "frames are blank" not in cli("explain", "run", moved, "--object", 1).out
    certify.rederive("run", pictures=False)
    assert cli("explain", "run", moved, "--object", 2).code == 0
    assert not shows_green_block("explain-scene01.png")


def test_refusals(cli, finished, tmp_path):
    mine = write(tmp_path / "mine.png", "my own file")
    for arguments, cause in (
        (["scene0.png"], "include scene0"),
        (["scene00.png", "--object", 4], "has 3 counted objects"),
        (["scene00.png", "--out", tmp_path / "a.txt"], "ends in .png"),
        (["scene00.png", "--out", mine], "would overwrite"),
    ):
        outcome = cli("explain", finished, *arguments)
        assert (outcome.code, cause in outcome.err) == (2, True), outcome.err
