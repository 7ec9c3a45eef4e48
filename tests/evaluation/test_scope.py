import json
import shutil

import pytest

import certify
from certify.evaluation.model import read_report
from certify.proof.threat import LOCATIONS
from certify.review.population import Population
from tests.support.labelled import write
from tests.support.scenes import FACTORY, edit_json, make_scenes

TIMES = "file_name,timeofday\n" + "".join(
    f"scene0{n}.png,{'night' if n < 2 else 'day'}\n" for n in range(6)
)


def rates_in_scope(report, scope):
    population = Population(report, None, scope)
    return type(report.certified).of(map(population.certified, LOCATIONS))


@pytest.fixture
def times(tmp_path):
    return write(tmp_path / "times.csv", TIMES)


@pytest.mark.parametrize(
    ("scope", "objects"),
    [(["height>=24px"], 12), (["timeofday=night"], 6), (["class=green,blue", "timeofday=day"], 8)],
)
def test_a_scope_counts_its_objects_and_changes_no_verdict(scope, objects, cli, finished, times):
    whole = certify.rederive(finished, metadata=times)
    part = certify.rederive(finished, only=scope)
    assert (part.certified.far.total, part.data.out_of_scope) == (objects, 18 - objects)
    assert all(item in whole.objects for item in part.objects)
    assert part.certified == rates_in_scope(whole, scope)
    assert (part.defended.precision, part.defended.recall) == (1, 1)
    assert all(selector in part.claim.statement for selector in scope)
    assert cli("verify", finished).code == 0
    assert certify.rederive(finished, config={"scope": scope}) == part


def test_false_boxes_count_only_in_the_images_and_classes_in_scope(tmp_path, times):
    data = make_scenes(tmp_path / "data", count=3)
    edit_json(data, lambda labels: labels["annotations"].pop(6))  # the last image's red block
    run = tmp_path / "run"
    assert certify.run(FACTORY, data, metadata=times, out=run).plain.false_boxes == 1
    for selector, false in [
        ("timeofday=day", 1),
        ("timeofday=night", 0),
        ("class=red", 1),
        ("class=green", 0),
    ]:
        assert certify.rederive(run, only=[selector]).plain.false_boxes == false
    assert certify.rederive(run, only="timeofday=night").images[2].status == "out of scope"


def test_a_class_out_of_scope_needs_no_match(cli, tmp_path):
    data = make_scenes(tmp_path / "data", count=1, names=["red", "green", "sign"])
    assert cli("run", FACTORY, data, "--only", "class!=sign", "--out", tmp_path / "run").code == 0
    assert cli("verify", tmp_path / "run").code == 0


@pytest.mark.parametrize(
    ("option", "listed"),
    [
        (("--only", "time_of_dya=night"), "timeofday"),
        (("--by", "time_of_dya"), "timeofday"),
        (("--only", "timeofday=nihgt"), "'day', 'night'"),
        (("--only", "height>500px"), "to 64px"),
    ],
)
def test_a_mistake_lists_what_exists(option, listed, cli, finished, scenes, times, tmp_path):
    for command in (("report", finished), ("run", FACTORY, scenes, "--out", tmp_path / "new")):
        outcome = cli(*command, "--metadata", times, *option)
        assert (outcome.code, listed in outcome.err) == (2, True), outcome.err
    assert not (tmp_path / "new/evidence.sqlite").exists()
    assert cli("verify", finished).code == 0


def test_figures_by_attribute(cli, finished, times):
    assert cli("report", finished, "--metadata", times, "--by", "TimeOfDay").code == 0
    report = read_report(finished)
    for value, rates in report.by_attribute["timeofday"].items():
        assert rates == rates_in_scope(report, [f"timeofday={value}"])
    assert list(report.by_attribute["timeofday"]) == ["day", "night"]
    assert report.objects[1].attributes == {"timeofday": "night"}
    assert len({item.id for item in report.objects[:3]}) == 3


def test_new_metadata_replaces_the_old(finished, times, tmp_path):
    clips = "file_name,clip\n" + "".join(f"scene0{n}.png,{n // 3}\n" for n in range(6))
    apart = certify.rederive(finished).certified.far.interval
    grouped = certify.rederive(finished, metadata=write(tmp_path / "clips.csv", clips))
    assert (grouped.data.clips, grouped.data.samples) == (2, 2)
    assert grouped.certified.far.interval[0] < apart[0]
    assert certify.rederive(finished) == grouped
    again = certify.rederive(finished, metadata=times)
    assert (again.certified.far.interval, len(again.data.notes)) == (apart, 1)


@pytest.mark.parametrize(
    "change",
    [
        lambda r: r["by_attribute"]["timeofday"]["day"]["far"].update(certified=12),
        lambda r: r["by_attribute"]["timeofday"].pop("day"),
        lambda r: r["at_coverage"]["50%"]["far"].update(recall=0.99),
        lambda r: r["without_neighbours"]["far"].update(certified=1),
        lambda r: r["defended"].update(ap50_95=0.5),
        lambda r: r["objects"][2].update(cause="certified"),
        lambda r: r["objects"][2]["attributes"].update(timeofday="day"),
        lambda r: r["advice"]["floors"]["50%"]["far"].update(largest_patch=119),
        lambda r: r["advice"]["thresholds"][0].update(defended_precision=0.5),
        lambda r: r["images"][0].update(clip="other"),
        lambda r: r["config"].update(scope=[]),
        lambda r: r["claim"].update(statement=r["claim"]["statement"].split(" Only")[0]),
    ],
)
def test_verify_checks_every_new_figure(change, cli, finished, times):
    certify.rederive(finished, metadata=times, by=["timeofday"], only=["width>2px"])
    edit_json(finished / "report.json", change)
    assert cli("verify", finished).code == 1


def test_tuning_and_attacks_keep_to_the_scope(cli, finished, scenes, tmp_path):
    tuned = certify.tune(
        FACTORY,
        scenes,
        max_precision_loss=3,
        only=["height>=60px"],
        out=tmp_path / "tuned.yaml",
        evidence=tmp_path / "run",
    )
    assert tuned.config.scope == ["height>=60px"]
    patch = shutil.copy(scenes.with_name("scene00.png"), tmp_path / "patch.png")
    only = ("--only", "class=green", "--limit", 2)
    assert cli("attack", finished, "--patch-image", patch, *only).code == 0
    trials = json.loads((finished / "attack.json").read_text())["by_location"]["anywhere"]["trials"]
    assert [read_report(finished).objects[t["object"]].name for t in trials] == ["green"] * 2
