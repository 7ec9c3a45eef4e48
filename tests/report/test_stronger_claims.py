"""Each stronger statement, through the report, the verifier and the gate."""

import csv

import pytest

import certify
from certify.evaluation.model import read_report
from tests.support.labelled import write
from tests.support.scenes import FACTORY, Blocks


@pytest.fixture
def gate(cli, tmp_path):
    def call(run, policy):
        assert cli("verify", run).code == 0
        return cli("gate", run, "--policy", write(tmp_path / "policy.yaml", policy)).code

    return call


def test_the_largest_patch(gate, finished):
    red = read_report(finished).objects[0]
    side = red.largest_patch.over
    assert next(csv.DictReader((finished / "report.csv").read_text().splitlines()))[
        "largest_patch_over"
    ] == str(side)
    assert gate(finished, "min_certified_by_patch: {30px: {over: 0.33}}") == 0
    assert gate(finished, "min_certified_by_patch: {100x2px: {over: 0.01}}") == 1
    assert [
        certify.rederive(finished, patch=f"{size}px").objects[0].over for size in (side, side + 1)
    ] == [True, False]


def test_a_patch_sized_by_the_object(gate, finished):
    report = certify.rederive(finished, patch="25% of object")
    assert "25% of the object's box" in report.claim.statement
    assert gate(finished, "min_certified: {far: 0.5}\nthreat: {patch: 10%object}") == 0
    assert gate(finished, "min_certified: {far: 0.5}\nthreat: {patch: 4px}") == 2  # blue's is 3 px
    for name, side in (("red", 32), ("green", 12)):
        assert report.by_class[name] == certify.rederive(finished, patch=f"{side}px").by_class[name]


def test_tight_boxes(gate, finished):
    policy = "min_certified: {far: 0.3}\nthreat: {min_iou: 0.5, min_coverage: 0.5}"
    assert gate(finished, policy) == 2
    report = certify.rederive(finished, config="tight")
    assert "an IoU above 0.5" in report.claim.statement
    assert report.certified.over.certified == 0
    assert gate(finished, policy) == 0
    with pytest.raises(certify.InputError, match=r"needs defense\.tight_iou"):
        certify.rederive(finished, config={"threat": {"min_iou": 0.5}})


def test_class_groups(gate, scenes, tmp_path):
    swapped, run = Blocks(["green", "red", "blue"]), tmp_path / "run"
    assert certify.run(swapped, scenes, out=run).certified.far.certified == 0
    report = certify.rederive(run, config={"defense": {"class_groups": {"warm": ["Red", "green"]}}})
    assert (report.by_group["warm"].far.certified, list(report.by_group)) == (8, ["warm"])
    assert "or group (warm: Red, green)" in report.claim.statement
    floor = "min_certified_by_group: {warm: {far: 1}}\n"
    assert gate(run, floor + "threat: {class_groups: {warm: [green, Red]}}") == 0
    assert gate(run, floor + "threat: {class_groups: {warm: [Red, green, blue]}}") == 2
    floor = "min_certified: {far: 0.5}\n"
    assert gate(run, floor + "threat: {class_groups: {any: [Red, green, blue]}}") == 0
    assert gate(run, floor + "threat: {match_class: true}") == 2


@pytest.mark.parametrize(
    ("groups", "cause"),
    [({"a": ["cat"]}, "'cat' is not one class"), ({"a": ["red"], "b": ["red"]}, "in two groups")],
)
def test_unclear_groups_are_refused(groups, cause):
    with pytest.raises(certify.InputError, match=cause):
        certify.DefendedDetector(Blocks(), {"defense": {"class_groups": groups}})


def test_two_patches(gate, finished, scenes, tmp_path):
    policy = "min_certified: {far: 0.3}\nthreat: {patches: 2}"
    assert gate(finished, policy) == 2
    half_planes = certify.rederive(finished, config={"threat": {"patches": 2}})
    pairs = certify.run(FACTORY, scenes, config="two-patches", limit=2, out=tmp_path / "pairs")
    assert "two patches" in pairs.claim.statement
    assert half_planes.certified.far.recall < pairs.certified.far.recall
    assert gate(tmp_path / "pairs", policy + "\nallow_limit: true") == 0
