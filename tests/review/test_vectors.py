"""docs/porting.md is exact: a port that was written from it gives the deployed code's results."""

import random

import numpy as np
import pytest

import certify
from certify.data.images import ImageFile
from certify.defense.kinds import Kinds
from certify.defense.rescorer.crops import crop_rects
from certify.defense.settings import Defense
from certify.defense.views import plan_views
from certify.review.vectors import RawBoxes, make_case
from detectors.protocol import Grid
from tests.support.port import Port, rescorer_crop
from tests.support.scenes import FACTORY, Blocks
from tests.support.shared import shared
from tests.support.traits import Traits
from tests.support.vectors import check_port, read_checked

NAMES = ["cat", "dog", "car", "bus"]


def random_defense(rng, **fixed):
    settings = {
        "views": rng.choice(["crop", "crop", "crop", "mask", "pairs", "none"]),
        "lines": rng.randint(1, 3),
        "fine_cuts": rng.choice(["wide", "always", "never"]),
        "depth": rng.choice([None, 0.05, 0.4, 1]),
        "base_threshold": rng.choice([0, 0.25, 0.7, 0.9]),
        "inner_threshold": rng.choice([0.05, 0.3, 0.5]),
        "edge_threshold": rng.choice([0.3, 0.6]),
        "rival_penalty": rng.choice([0, 0.3, 1]),
        "prune_threshold": rng.choice([0.5, 0.85, 1]),
        "output_stage": rng.choice(["grow", "grow", "cluster"]),
        "tight_iou": rng.choice([None, None, None, 0.5]),
        "tight_edge_threshold": rng.choice([0.8, 1]),
        **rng.choice([{}, {"match_class": False}, {"class_groups": {"some": ["bus", "dog"]}}]),
    }
    return Defense(**settings | fixed).settled(Traits(0.4))


def random_rows(rng, objects, count):
    """Shifted copies of a few objects. Whole numbers and rounded scores give many ties."""
    rows = []
    for _ in range(count):
        shift = rng.choice([rng.randint, rng.uniform])
        spread = rng.choice([0, 3, 25])
        box = [side + shift(-spread, spread) for side in rng.choice(objects)]
        row = [*box, round(rng.random() ** 0.7, rng.choice([1, 2]))]
        if rng.random() < 0.03:
            row[rng.randrange(5)] = np.nan
        rows.append([*row, rng.randrange(len(NAMES)), rng.choice([0, rng.uniform(-4, 4)])])
    return np.array(rows, float).reshape(-1, 7)


@pytest.mark.parametrize("seed", range(10))
def test_the_port_gives_the_deployed_output_for_random_boxes(seed):
    rng, recovered = random.Random(seed), 0
    for _ in range(25):
        defense = random_defense(rng)
        width, height = rng.choice([(160, 120), (90, 200), (800, 150)])
        views, kinds = plan_views(width, height, defense, None), Kinds(defense, NAMES)
        corners = [(rng.randint(-9, 120), rng.randint(-9, 90)) for _ in range(rng.randint(1, 6))]
        objects = [(x, y, x + rng.randint(2, 70), y + rng.randint(2, 70)) for x, y in corners]
        raw = RawBoxes(
            random_rows(rng, objects, rng.choice([0, 4, 20, 80]))[:, :6],
            [random_rows(rng, objects, rng.randrange(8)) for _ in range(len(views))],
        )
        case = make_case(views, raw, defense, kinds) | {"grid": None}
        check_port(case, defense.model_dump(), list(kinds.groups.values()))
        recovered += len(case["output"]) - case["base_count"]
    assert recovered > 50


@pytest.mark.parametrize(("small", "recovered"), [(7, 0), (8, 1)])
def test_the_port_tries_only_eight_neighbours(small, recovered):
    # Only the large box may grow enough, but each small box covers more of the loose one.
    base = [[10, 10, 30, 20, 0.9, 0]] * small + [[100, 0, 400, 300, 0.9, 0]]
    defense = Defense(lines=1).settled(Traits(1))
    views = plan_views(400, 300, defense, None)
    loose = np.array([[10, 10, 110, 20, 0.9, 0, 0]])
    raw = RawBoxes(np.array(base), [loose[:0], loose, loose[:0], loose[:0]])
    case = make_case(views, raw, defense, Kinds(defense)) | {"grid": None}
    check_port(case, defense.model_dump(), [])
    assert len(case["output"]) == len(base) + recovered


def test_the_port_plans_the_same_views_for_any_size_and_grid():
    rng = random.Random(0)
    for _ in range(400):
        defense = random_defense(rng)
        if defense.views != "pairs":
            defense = defense.model_copy(update={"lines": rng.choice([1, 7, 20, 40])})
        width, height = (rng.randint(1, rng.choice([12, 700, 4000])) for _ in range(2))
        if rng.random() < 0.2:
            width, height = rng.choice([(1280, 800), (1279, 800), (800, 1280)])  # wide, or nearly
        scale = max(width, height) / 640
        grid = rng.choice([None, [Grid(-rng.randrange(16) * scale, 32 * scale) for _ in range(2)]])
        expected = plan_views(width, height, defense, grid).rects.tolist()
        assert Port(defense.model_dump(), [], width, height).views(grid) == expected


def test_the_port_gives_the_rescorer_the_same_crops():
    rng, view = np.random.default_rng(0), [64, 0, 333, 480]
    corners = rng.uniform(0, 400, (500, 2))
    boxes = np.hstack([corners, corners + rng.uniform(0.1, 300, (500, 2))])
    expected = crop_rects(boxes, np.tile(view, (500, 1))).tolist()
    assert [rescorer_crop(box, view) for box in boxes.tolist()] == expected


@pytest.mark.parametrize("stage", ["grow", "cluster"])
def test_the_vectors_hold_what_the_certified_detector_puts_out(cli, scenes, tmp_path, stage):
    run, out = tmp_path / "run", tmp_path / "vectors.json"
    certify.run(FACTORY, scenes, out=run, limit=2, config={"defense": {"lines": 5}})
    certify.rederive(run, config={"defense": {"output_stage": stage, "base_threshold": 0.9}})
    outcome = cli("vectors", run, "--out", out, "--limit", 1)
    assert (outcome.code, "(3 cases)" in outcome.out) == (0, True)
    clean, blinded, hostile = read_checked(out)
    found = certify.DefendedDetector(FACTORY, config=run / "certified.yaml")(
        ImageFile.read(scenes.with_name(clean["image"])).decode()
    )
    assert clean["output"] == np.column_stack([found.boxes, found.scores, found.labels]).tolist()
    assert (blinded["base_count"], len(blinded["output"]) > 1) == (0, True)
    assert hostile["whole"][0][0] is None and len(hostile["view_boxes"][0]) > 300
    assert str(tmp_path) not in out.read_text()


def test_the_vectors_of_a_yolo_run_have_its_grid(yolov8n, tmp_path):
    run, out = tmp_path / "run", tmp_path / "vectors.json"
    certify.run(yolov8n, shared("data/exports/kitti"), config="kitti", limit=1, out=run)
    assert certify.write_vectors(run, out, model=yolov8n) == 3
    assert all(case["grid"] and case["admitted"] for case in read_checked(out))
    with pytest.raises(certify.InputError, match="other views"):
        certify.write_vectors(run, out, model=Blocks())


def test_only_earlier_vectors_are_replaced(cli, finished, tmp_path):
    out = tmp_path / "vectors.json"
    assert [cli("vectors", finished, "--out", out, "--limit", 1).code for _ in range(2)] == [0, 0]
    outcome = cli("vectors", finished, "--out", finished / "report.json")
    assert (outcome.code, "would overwrite" in outcome.err) == (2, True)
