import shutil
import sqlite3
from contextlib import closing
from xml.etree import ElementTree

import pytest

import certify
from certify.evaluation.model import read_report
from tests.support.labelled import write
from tests.support.scenes import FACTORY, edit_json
from tests.support.yolo_scenes import yolo_scenes

FLOOR = "min_certified: {far: 0.1}\n"


@pytest.fixture
def gate(cli, finished, tmp_path):
    def call(policy, *options, run=finished):
        return cli("gate", run, "--policy", write(tmp_path / "policy.yaml", policy), *options)

    return call


# The run certifies 12 of 18 objects against far patches: every red and green one, and no blue one.
@pytest.mark.parametrize(
    ("policy", "code"),
    [
        ("min_certified: {far: 0.66}", 0),
        ("min_certified: {far: 66 %}", 0),
        ("min_certified: {far: 0.67}", 1),
        ("min_certified: {far: 0.66}\nbound: lower", 1),
        ("min_certified_by_class: {red: {far: 1}}", 0),
        ("min_certified_by_class: {red: {far: 1}}\nbound: lower", 1),
        ("min_certified_by_class: {blue: {far: 0.01}}", 1),
        ("min_precision: 0.9", 0),
        ("min_precision: 0.99\nbound: lower", 1),
        (FLOOR + "min_objects: 18", 0),
        (FLOOR + "min_objects: 19", 1),
        (FLOOR + "threat: {patch: 14x3px, match_class: true}", 0),
    ],
)
def test_floors(gate, policy, code):
    outcome = gate(policy)
    assert (outcome.code, ("PASS", "FAIL")[code] in outcome.out) == (code, True)


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        ("", "sets no floor"),
        ("allow_limit: true\nmin_certified: {}", "sets no floor"),
        (FLOOR + "min_precision:", "min_precision has no value"),
        (FLOOR + "min_precison: 0.5", "min_precison: unknown key"),
        (FLOOR + FLOOR, "given twice"),
        ("min_certified: {fra: 0.1}", "fra"),
        ("min_certified: {far: 20}", "less than or equal to 1"),
        ("min_certified: {far: .nan}", "far"),
        (FLOOR + "min_certified_by_class: {cat: {far: 0}}", "no object of the class 'cat'"),
        (FLOOR + "threat: {patch: 2%}", "weaker"),
        (FLOOR + "threat: {patch: 2x15px}", "weaker"),
        (FLOOR + "threat: {min_coverage: 0.1}", "weaker"),
        ("max_drop: 0.1", "needs --baseline"),
        ("max_drop: 1", "1% or 100%"),
        ("max_drop: {far: 1.0}", "1% or 100%"),
        (FLOOR + "guard: {max_false_alert_rate: 1}", "1% or 100%"),
        (FLOOR + "min_objects: 1.000", "ambiguous"),
        (FLOOR + "min_objects: 1,000", "ambiguous"),
    ],
)
def test_what_cannot_be_judged_never_passes(gate, policy, cause):
    outcome = gate(policy)
    assert (outcome.code, cause in outcome.err) == (2, True), outcome.err


def test_a_missing_policy_does_not_fall_back_to_the_shipped_one(cli, finished, monkeypatch):
    monkeypatch.chdir(finished)
    for name in ("policy.yaml", "policy"):
        outcome = cli("gate", finished, "--policy", name)
        assert (outcome.code, "No such file" in outcome.err) == (2, True)


def test_an_empty_location(gate, scenes, tmp_path):
    edit_json(
        scenes, lambda d: d.update(annotations=[d["annotations"][0] | {"bbox": [0, 0, 160, 120]}])
    )
    certify.run(FACTORY, scenes, out=tmp_path / "run")
    outcome = gate("min_certified: {far: 0}", run=tmp_path / "run")
    assert (outcome.code, "nothing to count" in outcome.err) == (2, True)


def test_a_limited_run_needs_leave(gate, scenes, tmp_path):
    certify.run(FACTORY, scenes, out=tmp_path / "run", limit=2)
    assert gate(FLOOR, run=tmp_path / "run").code == 2
    assert gate(FLOOR + "allow_limit: true", run=tmp_path / "run").code == 0
    assert "other images" in gate(FLOOR, "--baseline", tmp_path / "run").err


def test_a_drop_from_the_baseline(gate, finished, tmp_path):
    baseline = shutil.copy(finished / "report.json", tmp_path / "baseline.json")
    certify.rederive(finished, config={"defense": {"inner_threshold": 0.9, "edge_threshold": 0.9}})
    assert gate("max_drop: {far: 0.34}", "--baseline", baseline).code == 0
    outcome = gate(
        FLOOR + "max_drop: {far: 0.33}", "--baseline", baseline, "--junit", tmp_path / "j.xml"
    )
    assert (
        outcome.code,
        outcome.out.count("Lost since the baseline: "),
        outcome.out.count(", green at"),
    ) == (1, 6, 6)
    suite = ElementTree.parse(tmp_path / "j.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert "33.3 points" in suite.findtext("testcase[@name='drop in far']/failure")

    for easier in (
        {"patch": "3px"},
        {"config": {"defense": {"match_class": False}}},
        {"classes": ["red"]},
    ):
        certify.rederive(finished, **easier)
        assert (
            gate(
                "max_drop: 100%\nallow_subset: true",
                "--baseline",
                baseline,
                "--junit",
                tmp_path / "j.xml",
            ).code
            == 2
        )
    assert "other counted classes" in ElementTree.parse(tmp_path / "j.xml").findtext(
        "*/testcase/error"
    )


@pytest.mark.parametrize(
    ("change", "needs_evidence"),
    [
        (lambda d: d["certified"]["far"].update(certified=18), False),
        (lambda d: d["by_class"]["blue"]["far"].update(certified=6), False),
        (lambda d: d["data"].update(objects=1000), False),
        (lambda d: d.update(images=[]), False),
        (lambda d: d["config"]["threat"].update(patch="20%"), True),
        (lambda d: d["certified"]["far"].update(interval=[0.66, 0.67]), True),
        (lambda d: d["provenance"].update(date="2020"), True),
    ],
)
def test_a_report_that_contradicts_itself_or_its_evidence(change, needs_evidence, gate, finished):
    edit_json(finished / "report.json", change)
    assert gate(FLOOR).code == gate(FLOOR, run=finished / "report.json").code == 2
    (finished / "evidence.sqlite").unlink()
    assert gate(FLOOR + "allow_unverified: true").code == (0 if needs_evidence else 2)


@pytest.mark.parametrize(
    "narrowing", [{"classes": ["red,green"]}, {"config": {"class_map": {"blue": None}}}]
)
def test_a_narrowed_count_needs_leave(narrowing, gate, finished):
    assert "(all but blue)" in certify.rederive(finished, **narrowing).claim.statement
    assert "does not count blue" in gate("min_certified: {far: 1}").err
    assert gate("min_certified: {far: 1}\nallow_subset: true").code == 0


@pytest.mark.parametrize(
    ("easier", "threat"),
    [
        ({"patch": "1px"}, "{patch: 1px}"),
        ({"config": {"defense": {"match_class": False}}}, "{match_class: false}"),
        (
            {"config": {"defense": {"class_groups": {"warm": ["red", "green"]}}}},
            "{class_groups: {warm: [red, green]}}",
        ),
    ],
)
def test_a_policy_without_a_threat_means_the_default_one(easier, threat, gate, finished):
    certify.rederive(finished, **easier)
    assert "weaker than the policy's" in gate(FLOOR).err
    assert "weaker than the policy's" in gate(FLOOR + "threat: {patches: 1}").err
    assert gate(f"{FLOOR}threat: {threat}").code == 0


def needs(gate, key, run):
    refused, allowed = gate(FLOOR, run=run), gate(f"{FLOOR}{key}: true", run=run)
    return (refused.code, key in refused.err, allowed.code) == (2, True, 0)


def test_a_run_without_evidence_needs_leave(gate, finished):
    (finished / "evidence.sqlite").unlink()
    assert needs(gate, "allow_unverified", finished)


def test_images_that_tuning_saw_need_leave(gate, finished):
    seen = read_report(finished).images[0].sha256[:12]
    certify.rederive(finished, config={"tuned_on": seen})
    assert needs(gate, "allow_tuned_on_test", finished)


def test_missing_label_files_need_leave(gate, tmp_path):
    data = yolo_scenes(tmp_path / "data")
    (data.parent / "labels/val/scene01.txt").unlink()
    certify.run(FACTORY, data, out=tmp_path / "run")
    assert needs(gate, "allow_unlabelled", tmp_path / "run")


def test_copies_of_an_image_do_not_add_objects(gate, scenes, tmp_path):
    shutil.copy(scenes.with_name("scene00.png"), scenes.with_name("scene01.png"))
    certify.run(FACTORY, scenes, out=tmp_path / "run")
    outcomes = [gate(f"{FLOOR}min_objects: {n}", run=tmp_path / "run").code for n in (9, 10)]
    assert outcomes == [0, 1]


def test_a_class_mapping_is_shown_and_must_be_the_baselines(gate, finished, tmp_path):
    baseline = shutil.copy(finished / "report.json", tmp_path / "baseline.json")
    certify.rederive(finished, config={"class_map": {"blue": "red"}})
    assert "a 'red' box counts as detecting an object labelled 'blue'" in gate(FLOOR).out
    outcome = gate(FLOOR, "--baseline", baseline)
    assert (outcome.code, "(blue -> red) is not the baseline's" in outcome.err) == (2, True)


def test_the_run_cannot_be_its_own_baseline(gate, finished, tmp_path):
    (tmp_path / "link").symlink_to(finished)
    for baseline in (finished, finished / "report.json", tmp_path / "link"):
        assert "is the run itself" in gate("max_drop: 0", "--baseline", baseline).err


def test_deleted_evidence_is_noticed_in_a_sealed_run(gate, finished):
    with closing(sqlite3.connect(finished / "evidence.sqlite")) as database, database:
        database.execute("DELETE FROM passes WHERE rowid = 3")
    outcome = gate(FLOOR)
    assert (outcome.code, "damaged" in outcome.err) == (2, True)


def test_junit_replaces_only_its_own_file(gate, tmp_path):
    labels = write(tmp_path / "annotations.xml", "<annotations/>")
    assert (gate(FLOOR, "--junit", labels).code, labels.read_text()) == (2, "<annotations/>")


def test_junit_names_no_folder_even_for_an_error(gate, tmp_path):
    junit = tmp_path / "gate.xml"
    assert gate(FLOOR, "--junit", junit, "--baseline", tmp_path / "my runs/old").code == 2
    assert '"old/report.json: no such file' in junit.read_text()


def test_the_python_function(finished):
    result = certify.gate(str(finished), {"min_certified": {"far": 0.5, "over": "99%"}})
    assert [check.passed for check in result.checks] == [True, False]
    assert (result.passed, bool(result), len(repr(result)) < 500) == (False, False, True)
    with pytest.raises(certify.InputError, match="1% or 100%"):
        certify.gate(finished, {"max_drop": 1})
