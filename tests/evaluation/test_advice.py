import pytest

import certify
from certify.evaluation.model import read_report
from certify.proof.threat import LOCATIONS


@pytest.mark.parametrize(("floor", "at"), [(25, "over"), (50, "far"), (50, "close")])
def test_the_largest_patch_meets_the_floor_and_the_next_does_not(floor, at, finished):
    reach = read_report(finished).advice.floors[f"{floor}%"][at]

    def recall(patch):
        rate = certify.rederive(finished, patch=patch).certified[at]
        return 100 * rate.certified / 18

    assert recall(f"{reach.largest_patch}px") >= floor
    assert recall(f"{100 * reach.largest_share - 1e-6:.9f}%") >= floor
    assert reach.largest_patch == 120 or recall(f"{reach.largest_patch + 1}px") < floor


def test_the_least_height_meets_the_floor(finished):
    floors = read_report(finished).advice.floors
    assert (floors["50%"].far.least_height, floors["90%"].far.least_height) == (5, 24)
    assert certify.rederive(finished, only=["height>=24px"]).certified.far.recall >= 0.9
    # Only the six red blocks reach this floor, which is too few.
    assert floors["90%"].over.least_height is None
    assert floors["90%"].far.largest_patch is None


def test_threshold_trials_and_coverage_equal_the_reports_that_they_stand_for(finished):
    report = read_report(finished)
    assert len(report.advice.thresholds) > 2
    for trial in report.advice.thresholds[::2]:
        keys = trial.model_dump(include={"inner_threshold", "edge_threshold"})
        other = certify.rederive(finished, config={"defense": keys})
        assert trial.defended_precision == other.defended.precision
        assert all(trial.recall[at] == other.certified[at].recall for at in LOCATIONS)
    quarter = certify.rederive(finished, config={"threat": {"min_coverage": 0.25}})
    assert report.at_coverage["25%"] == quarter.certified
    assert report.at_coverage["0%"] == report.certified


def test_every_object_has_a_cause(finished):
    causes = [item.cause for item in read_report(finished).objects]
    assert causes == ["certified", "some_sides", "covered_by_patch"] * 6
    assert (finished / "report.csv").read_text().count(",covered_by_patch,") == 6


def test_thresholds_near_one_are_tried_in_small_steps(finished):
    keys = {"inner_threshold": 0.9, "edge_threshold": 0.9}
    trials = certify.rederive(finished, config={"defense": keys}).advice.thresholds
    assert [trial.edge_threshold for trial in trials] == [0.95, 0.9, 0.85, 0.8]
