import numpy as np
import pytest

from certify.defense.growing import absorb
from certify.defense.kinds import Kinds
from certify.defense.settings import Defense
from detectors import Detections
from tests.defense.test_output import random_boxes
from tests.support.oracles import overlap

NOTHING = Detections.join([])
KINDS = Kinds(Defense())


def of(*boxes, score=0.9, label=0):
    return Detections.of(boxes, [score] * len(boxes), [label] * len(boxes))


def output(loose, fixed=NOTHING, weak=NOTHING, share=0.75):
    return absorb(loose, fixed, weak, share, KINDS, True)[0].boxes.tolist()


@pytest.mark.parametrize("may_grow", [True, False])
@pytest.mark.parametrize("share", [0.6, 0.85, 1])
@pytest.mark.parametrize("seed", range(10))
def test_every_box_ends_up_covered_and_no_fixed_box_shrinks(seed, share, may_grow):
    rng = np.random.default_rng(seed)
    loose, fixed, weak = (random_boxes(rng, count) for count in (60, 6, 20))
    result, _ = absorb(loose, fixed, weak, share, KINDS, may_grow)
    for box, label in zip(loose.boxes, loose.labels, strict=True):
        best = max(overlap(box, other) for other in result.boxes[result.labels == label])
        assert best >= (share - 1e-12) * overlap(box, box)
    kept = result.take(slice(len(fixed)))
    assert (kept.labels == fixed.labels).all() and (kept.scores == fixed.scores).all()
    for before, after in zip(fixed.boxes, kept.boxes, strict=True):
        assert overlap(before, after) == overlap(before, before)
        assert overlap(after, after) <= (2 if may_grow else 1) * overlap(before, before)


def test_a_base_box_grows_only_as_far_as_it_must():
    assert output(of([8, 0, 16, 10]), of([0, 0, 12, 10])) == [[0, 0, 14, 10]]


def test_a_base_box_does_not_double_or_take_in_another_class():
    assert len(output(of([8, 0, 40, 10]), of([0, 0, 12, 10]))) == 2
    assert len(output(of([8, 0, 16, 10], label=1), of([0, 0, 12, 10]))) == 2


def test_a_weak_box_of_the_whole_image_stands_in_for_its_fragments():
    halves, weak = of([0, 0, 10, 10], [10, 0, 20, 10]), of([0, 0, 20, 10], score=0.1)
    assert output(halves, weak=weak) == [[0, 0, 20, 10]]
    assert len(output(halves)) == 2


def test_fragments_that_overlap_become_one_box():
    assert output(of([0, 0, 10, 10], [6, 0, 16, 10])) == [[0, 0, 16, 10]]
