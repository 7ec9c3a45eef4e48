from dataclasses import replace

import numpy as np
import pytest

from certify.defense.settings import Defense
from certify.defense.views import ViewBoxes, plan_views
from certify.proof.check import Case
from certify.proof.guarantees import guaranteed_iou
from certify.proof.threat import LOCATIONS, Threat, parse_patch
from detectors import Detections
from detectors.boxes import iou
from tests.support.oracles import certify, cover, location_of, overlap, positions


def random_case(rng, patches):
    size = tuple(rng.integers(8, 34 // patches + 6, 2).tolist())
    patch = tuple(rng.integers(1, 8 // patches, 2).tolist())
    corners = np.sort(rng.uniform(0, size, (2, 2)), axis=0).ravel()
    defense = Defense(
        views=rng.choice(["crop", "pairs"][: 1 + (patches == 2 or rng.random() < 0.2)]),
        lines=int(rng.integers(1, 7)),
        match_class=bool(rng.integers(2)),
        rival_penalty=rng.choice([0, 0.3]),
        tight_iou=0.85,
        tight_edge_threshold=0.8,
    )
    threat = Threat(patches=patches, **rng.choice([{}, {"min_coverage": 0.3}, {"min_iou": 0.4}]))
    views = plan_views(*size, defense, None)
    per_view = [
        Detections.of(
            corners + rng.normal(0, 1, (2, 4)),
            rng.uniform((0.5, 0), (1, 0.5)),
            rng.integers((0, 2), 5) // 3,
        ).within(*size)
        for _ in range(len(views))
    ]
    labels = {0} if defense.match_class else {0, 1}
    seen = ViewBoxes.gather(views, per_view)
    adjustments = rng.normal(0, 2, len(seen.found)) * (rng.random(len(seen.found)) < 0.5)
    case = Case(corners.tolist(), labels, size, patch, defense, threat)
    return case, replace(seen, adjustments=adjustments)


def witnessed_views(case, seen):
    views = []
    for index, view in enumerate(seen.views.rects.tolist()):
        found, added = seen.found.take(seen.view == index), seen.adjustments[seen.view == index]
        rows = list(zip(found.boxes.tolist(), found.scores, found.labels, added, strict=True))
        views += [view] * any(case.is_witness(view, row, rows) for row in rows)
    return views


def walk_every_position(case, views):
    (width, height), spots = case.patch_size, positions(case.image_size, case.patch_size)
    hidden = np.array(
        [[not overlap(view, (x, y, x + width, y + height)) for view in views] for x, y in spots],
        float,
    )
    nearness = np.array(
        [
            LOCATIONS.index(location_of(at, case.box, case.image_size, case.patch_size))
            for at in spots
        ]
    )
    safe = hidden.any(axis=1)
    if case.threat.patches == 2:
        safe, nearness = hidden @ hidden.T > 0, np.maximum(nearness[:, None], nearness)
    by_location = [*(safe[nearness == rank] for rank in range(3)), safe]
    return {
        at: bool(flags.all()) if flags.size else None
        for at, flags in zip(LOCATIONS, by_location, strict=True)
    }


def arguments(case, seen):
    return seen, np.array([case.box]), np.array([0]), case.defense


@pytest.mark.parametrize("patches", [1, 2])
def test_both_certifiers_equal_a_walk_over_every_position(patches):
    rng = np.random.default_rng(0)
    outcomes = set()
    for _ in range(120):
        case, seen = random_case(rng, patches)
        views = witnessed_views(case, seen)
        expected = walk_every_position(case, views)

        assert certify(
            *arguments(case, seen), case.patch_size, **case.threat.model_dump(exclude={"patch"})
        ) == [expected]
        assert case.masking_verdicts(views) == expected
        outcomes |= set(expected.items())
    assert outcomes >= {(at, verdict) for at in LOCATIONS for verdict in (True, False)}


@pytest.mark.parametrize("patches", [1, 2])
def test_every_patch_up_to_the_largest_is_certified_and_no_other(patches):
    rng = np.random.default_rng(1)
    found = set()
    for _ in range(25):
        case, seen = random_case(rng, patches)
        views = witnessed_views(case, seen)
        (largest,) = cover(
            *arguments(case, seen), **case.threat.model_dump(exclude={"patch"})
        ).largest_patches()
        for side in range(1, min(case.image_size) + 1):
            verdicts = replace(case, patch_size=(side, side)).masking_verdicts(views)
            assert list(verdicts.values()) == [
                None if most < 0 else side <= most for most in largest
            ]
        found |= set(largest)
    assert len(found) > 6


def test_no_replacing_box_does_worse_than_the_iou_bound_and_some_do_as_badly():
    rng = np.random.default_rng(0)
    true = np.array([[20.0, 20, 60, 70]])
    slack = []
    for _ in range(60):
        witness, tight = true + rng.normal(0, 4, (1, 4)), rng.uniform(0.6, 0.95)
        moves = rng.normal(0, 30 * (1 - tight), (20_000, 4)) * (rng.random((20_000, 4)) < 0.5)
        boxes = Detections.of(witness + moves, *np.zeros((2, 20_000))).within(200, 200).boxes
        worst = iou(true, boxes[iou(witness, boxes)[0] >= tight]).min()
        slack.append(worst - guaranteed_iou(witness, true, tight)[0, 0])
    assert 0 < min(slack) <= np.quantile(slack, 0.25) < 0.01


def everywhere(box, size=(100, 100), score=0.9):
    views = plan_views(*size, Defense(), None)
    return ViewBoxes.gather(views, [Detections.of([box], [score], [0])] * len(views))


def verdict(seen, box, **settings):
    return certify(seen, np.array([box], float), np.array([0]), Defense(**settings), (5, 5))[0]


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
    assert not verdict(everywhere(witness), exactly_forty_percent, prune_threshold=0.6)["far"]
    assert verdict(everywhere(witness), [5.99, 0, 10, 10], prune_threshold=0.6)["far"]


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
        ("10%object", (640, 480), (20, 20)),
        ("10.1% of object", (640, 480), (21, 21)),
        ("32px", (640, 480), (32, 32)),
        ("20 X 80 PX", (640, 480), (20, 80)),
    ],
)
def test_patch_sizes(text, image, size):
    assert parse_patch(text).size(image, (10, 10, 110, 50)) == size
    assert parse_patch(str(parse_patch(text))) == parse_patch(text)


@pytest.mark.parametrize("text", ["", "32", "0.01", "0%", "101%", "0px", "-3px", "1,5%", "nan%"])
def test_unclear_patches_are_refused(text):
    with pytest.raises(ValueError, match="patch"):
        parse_patch(text)
