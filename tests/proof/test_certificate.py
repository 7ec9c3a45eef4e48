from functools import partial

import numpy as np
import pytest

from certify.defense.settings import Defense
from certify.defense.views import Side, ViewBoxes, plan_views
from certify.proof.check import Case
from certify.proof.threat import LOCATIONS, parse_patch
from detectors import Detections
from tests.support.oracles import certify, location_of, overlap, positions


def random_case(rng):
    size = tuple(rng.integers(8, 34, 2).tolist())
    patch = tuple(rng.integers(1, 8, 2).tolist())
    corners = np.sort(rng.uniform(0, size, (2, 2)), axis=0).ravel()
    defense = Defense(lines=int(rng.integers(1, 7)), match_class=bool(rng.integers(2)))
    views = plan_views(*size, defense, None)
    per_view = [
        Detections.of(
            corners + rng.normal(0, 1, (1, 4)), rng.uniform(0.5, 1, 1), rng.integers(0, 4, 1) // 3
        ).within(*size)
        for _ in range(len(views))
    ]
    return Case(
        corners.tolist(), 0, size, patch, defense, float(rng.choice([0, 0.3]))
    ), ViewBoxes.gather(views, per_view)


def hides(side, line, position, patch):
    start = position[side % 2]
    return start + patch[side % 2] <= line if side <= Side.TOP else start >= line


def test_both_certifiers_equal_a_walk_over_every_position():
    rng = np.random.default_rng(0)
    outcomes = set()
    for _ in range(120):
        case, seen = random_case(rng)
        found = seen.found
        cuts = [
            (Side(side), int(line))
            for side, line, *row in zip(
                seen.sides,
                seen.lines,
                found.boxes.tolist(),
                found.scores,
                found.labels,
                strict=True,
            )
            if case.is_witness(Side(side).name.lower(), line, *row)
        ]
        safe = {at: [] for at in LOCATIONS}
        for position in positions(case.image_size, case.patch_size):
            for at in (
                location_of(position, case.box, case.image_size, case.patch_size),
                "anywhere",
            ):
                safe[at].append(any(hides(*cut, position, case.patch_size) for cut in cuts))
        expected = {at: all(flags) if flags else None for at, flags in safe.items()}

        assert certify(
            seen,
            np.array([case.box]),
            np.array([0]),
            case.defense,
            case.patch_size,
            case.min_coverage,
        ) == [expected]
        unsafe = case.unwitnessed((side.name.lower(), line) for side, line in cuts)
        assert case.verdicts(partial(case.reaches, unsafe)) == expected
        outcomes |= set(expected.items())
    assert outcomes >= {(at, verdict) for at in LOCATIONS for verdict in (True, False)}


def everywhere(box, size=(100, 100), score=0.9):
    views = plan_views(*size, Defense(), None)
    return ViewBoxes.gather(views, [Detections.of([box], [score], [0])] * len(views))


def verdict(seen, box, **settings):
    return certify(seen, np.array([box], float), np.array([0]), Defense(**settings), (5, 5), 0)[0]


def test_a_location_without_positions_is_null():
    whole = [0, 0, 100, 100]
    assert verdict(everywhere(whole), whole) == {
        "far": None,
        "close": None,
        "over": True,
        "anywhere": True,
    }


def test_a_box_that_can_be_pruned_wholly_outside_the_object_is_no_witness():
    witness, exactly_forty_percent = [0, 0, 10, 10], [6, 0, 10, 10]
    assert overlap(witness, exactly_forty_percent) == 40
    assert not verdict(everywhere(witness), exactly_forty_percent)["far"]
    assert verdict(everywhere(witness), [5.99, 0, 10, 10])["far"]


def test_a_score_on_the_threshold_is_not_admitted():
    box = [40, 40, 60, 60]
    assert not verdict(everywhere(box, score=0.7), box, inner_threshold=0.7, edge_threshold=0.7)[
        "far"
    ]


@pytest.mark.parametrize(
    ("text", "image", "size"),
    [
        ("1%", (640, 480), (56, 56)),
        ("1%", (700, 700), (70, 70)),
        (" 0.5 % ", (100, 100), (8, 8)),
        ("32px", (640, 480), (32, 32)),
        ("20 X 80 PX", (640, 480), (20, 80)),
    ],
)
def test_patch_sizes(text, image, size):
    assert parse_patch(text).size(*image) == size
    assert parse_patch(str(parse_patch(text))) == parse_patch(text)


@pytest.mark.parametrize("text", ["", "32", "0.01", "0%", "101%", "0px", "-3px", "1,5%", "nan%"])
def test_unclear_patches_are_refused(text):
    with pytest.raises(ValueError, match="patch"):
        parse_patch(text)
