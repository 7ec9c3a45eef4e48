"""Against what the authors' released ObjectSeeker code returned."""

import json

import numpy as np

from certify.defense.kinds import Kinds
from certify.defense.output import merge
from certify.defense.settings import Defense
from certify.defense.views import ViewBoxes, plan_views
from detectors import Detections
from tests.support.oracles import certify, half_planes
from tests.support.shared import shared


def cases():
    for line in shared("data/parity/objectseeker.jsonl").read_text().splitlines():
        case = json.loads(line)
        defense = Defense(
            fine_cuts="never",
            output_stage="cluster",
            rival_penalty=0,
            views="mask",
            inner_threshold=case["masked_threshold"],
            edge_threshold=case["masked_threshold"],
            **{
                key: case[key]
                for key in ("lines", "base_threshold", "prune_threshold", "match_class")
            },
        )
        views = half_planes(
            case["width"], case["height"], [(v["hidden"], v["line"]) for v in case["views"]]
        )
        yield (
            case,
            defense,
            ViewBoxes.gather(views, [found(view["boxes"], case) for view in case["views"]]),
        )


def found(rows, case):
    rows = np.array(rows).reshape(-1, 6)
    return Detections.of(rows[:, :4], rows[:, 4], rows[:, 5]).within(case["width"], case["height"])


def test_every_verdict_is_reproduced():
    checked = 0
    for case, defense, seen in cases():
        objects = np.array(case["objects"]).reshape(-1, 5)
        patch = (case["patch"],) * 2
        decided = certify(
            seen,
            objects[:, :4],
            objects[:, 4].astype(int),
            defense,
            patch,
            min_coverage=case["min_coverage"],
        )
        assert [{at: row[at] for at in ("far", "close", "over")} for row in decided] == case[
            "expected"
        ]
        checked += len(decided)
    assert checked == 777


def test_every_output_box_is_reproduced():
    for case, defense, seen in cases():
        output = merge(found(case["base"], case), seen, defense, Kinds(defense))
        columns = 6 if defense.match_class else 5
        rows = np.column_stack([output.boxes, output.scores, output.labels])
        assert sorted(rows[:, :columns].tolist()) == sorted(
            row[:columns] for row in case["expected_output"]
        )


def test_mask_lines_are_the_published_ones():
    for case, defense, seen in cases():
        planned = plan_views(case["width"], case["height"], defense, None)
        assert sorted(planned.rects.tolist()) == sorted(seen.views.rects.tolist())
