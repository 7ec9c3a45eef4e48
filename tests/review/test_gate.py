import shutil
from xml.etree import ElementTree

import pytest

import certify
from tests.support.labelled import write
from tests.support.scenes import FACTORY, edit_json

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
    ],
)
def test_what_cannot_be_judged_never_passes(gate, policy, cause):
    outcome = gate(policy)
    assert (outcome.code, cause in outcome.err) == (2, True), outcome.err


def test_a_missing_policy_does_not_fall_back_to_the_shipped_one(cli, finished, monkeypatch):
    monkeypatch.chdir(finished)
    assert cli("gate", finished, "--policy", "policy.yaml").code == 2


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
    assert suite.find("testcase[@name='drop in far']/failure") is not None

    for easier in (
        {"patch": "3px"},
        {"config": {"defense": {"match_class": False}}},
        {"classes": ["red"]},
    ):
        certify.rederive(finished, **easier)
        assert (
            gate(
                "max_drop: 1\nallow_subset: true",
                "--baseline",
                baseline,
                "--junit",
                tmp_path / "j.xml",
            ).code
            == 2
        )
    assert ElementTree.parse(tmp_path / "j.xml").find("testsuite/testcase/error") is not None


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
    assert gate(FLOOR).code == (0 if needs_evidence else 2)


@pytest.mark.parametrize(
    "narrowing", [{"classes": ["red,green"]}, {"config": {"class_map": {"blue": None}}}]
)
def test_a_narrowed_count_needs_leave(narrowing, gate, finished):
    assert "(all but blue)" in certify.rederive(finished, **narrowing).claim.statement
    assert "does not count blue" in gate("min_certified: {far: 1}").err
    assert gate("min_certified: {far: 1}\nallow_subset: true").code == 0
