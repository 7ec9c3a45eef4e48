import json
import re
import shutil
from xml.etree import ElementTree

import pytest

import certify
from certify.errors import InputError
from certify.evaluation.percentages import lower_bound
from tests.support.labelled import write
from tests.support.scenes import FACTORY, edit_json

# Red blocks are 64 px tall and green ones 24; both are certified far. Blue ones (5 px) are not.
POLICY = """
requirements:
  - name: large <b>blocks</b>
    only: [height>=20px, class=red,green]
    min_certified: {far: 100%}
    min_objects: 12
  - name: at night
    only: light=night
    min_certified: {far: 90%, over: 90%}
    min_clips: 2
"""
METADATA = "file_name,light,clip\n" + "".join(
    f"scene0{n}.png,{'night' if n < 4 else 'day'},c{n // 2}\n" for n in range(6)
)


@pytest.fixture
def run(finished, tmp_path):
    certify.rederive(finished, metadata=write(tmp_path / "metadata.csv", METADATA))
    return finished


def requiring(only, **floors):
    return {
        "requirements": [{"name": "r", "only": only, **(floors or {"min_certified": {"far": 0}})}]
    }


def test_each_requirement_is_a_junit_case_and_a_section_of_the_page(cli, run, tmp_path):
    policy, junit = write(tmp_path / "policy.yaml", POLICY), tmp_path / "gate.xml"
    outcome = cli("gate", run, "--policy", policy, "--junit", junit)
    assert (outcome.code, "FAIL: 2 of 5" in outcome.out) == (1, True), outcome
    large, night = ElementTree.parse(junit).iter("testcase")
    assert (large.get("name"), len(large), night.get("name")) == (
        "large <b>blocks</b>",
        0,
        "at night",
    )
    assert "certified far: 66.7% (8/12)" in night.findtext("failure")
    page = (run / "gate.html").read_text()
    assert "FAIL: 2 of 5" in page and "name: at night" in page and "<b>blocks" not in page


def test_a_missed_floor_says_what_would_help(run):
    def judged(**keys):
        return certify.gate(run, keys).checks[0]

    assert "at least 24 px tall" in judged(min_certified={"far": "80%"}).remedy
    assert certify.gate(run, requiring(["height>=24px"], min_certified={"far": "80%"}))
    assert "More independent clips" in judged(min_certified={"far": 0.6}, bound="lower").remedy
    assert "Neither" in judged(min_certified={"over": "99%"}).remedy
    certify.rederive(run, patch="60px")
    remedy = judged(min_certified={"over": "30%"}).remedy
    side, share = re.search(r"up to (\d+) px \((\S+) of", remedy).groups()
    for patch, passes in ((f"{side}px", True), (share, True), (f"{int(side) + 1}px", False)):
        assert judged(min_certified_by_patch={patch: {"over": "30%"}}).passed == passes


def test_objects_that_lack_a_requirements_attribute_are_named(finished, tmp_path):
    partial = write(tmp_path / "some.csv", METADATA.replace(",day,", ",,"))
    note = "r: objects with no light are not counted; there are 6."
    for scope in (None, ["light=night"]):
        certify.rederive(finished, metadata=partial, only=scope)
        assert note in certify.gate(finished, requiring(["light=night"])).notes


def test_no_verdict_outlives_its_run_or_survives_an_edit(cli, run, tmp_path):
    policy, page = write(tmp_path / "policy.yaml", POLICY), run / "gate.html"
    cli("gate", run, "--policy", policy)
    assert certify.verify(run)
    page.write_text(page.read_text().replace("FAIL: 2 of 5 checks failed", "PASS"))
    assert "gate.html was edited" in certify.verify(run).faults[0]
    assert (cli("gate", run, "--policy", "none.yaml").code, page.exists()) == (2, False)
    cli("gate", run, "--policy", policy)
    certify.rederive(run, patch="2%")
    assert not page.exists()
    assert cli("gate", run, "--policy", policy, "--page", run / "report.html").code == 2


@pytest.mark.parametrize("only", [["light=night"], ["class!=red", "light=day"], ["height<30px"]])
def test_a_requirement_has_the_figures_of_a_report_with_its_scope(only, run):
    floors = {"min_certified": {"far": 0}, "min_precision": 0, "min_recall": 0, "bound": "lower"}
    found = [check.found for check in certify.gate(run, requiring(only, **floors)).checks]
    report = certify.rederive(run, only=only)
    far, clean = report.certified.far, report.defended
    assert found == [
        f"{hits / total:.1%} ({hits}/{total}), lower end {lower_bound(interval[0])}"
        for interval, hits, total in (
            (far.interval, far.certified, far.total),
            (clean.precision_interval, clean.true_boxes, clean.true_boxes + clean.false_boxes),
            (clean.recall_interval, clean.true_boxes, report.data.objects),
        )
    ]


@pytest.mark.parametrize(
    ("scope", "policy", "judged"),
    [
        (["height>=20px"], {"min_certified": {"far": 0}}, False),
        (["height>=20px"], {"min_certified": {"far": 0}, "allow_subset": True}, False),
        (["class=red"], {"min_certified": {"far": 0}}, False),
        (["class=red"], {"min_certified": {"far": 0}, "allow_subset": True}, True),
        (["height>=20px"], requiring(["height>=20px"]), True),
        (["height>=20px"], requiring(["height>=30px", "light=day"]), True),
        (["height>=20px"], requiring(["class=red"]), True),
        (["height>=20px"], requiring(["height>=2px"]), False),
        (["light=day"], requiring(["class=red"]), False),
        (["class=red"], requiring(["class=red", "light=day"]), True),
        (["class=red"], requiring(["class=red,blue"]) | {"allow_subset": True}, False),
        (["class=red"], requiring(["light=day"]) | {"allow_subset": True}, False),
    ],
)
def test_a_narrowed_run_cannot_pass_a_wider_floor(scope, policy, judged, run):
    certify.rederive(run, only=scope)
    if judged:
        assert certify.gate(run, policy)
    else:
        with pytest.raises(InputError, match=r"counts only objects|does not count"):
            certify.gate(run, policy)


def test_uncounted_classes_matter_only_where_a_requirement_reaches_them(run):
    certify.rederive(run, classes=["red"])
    assert certify.gate(run, requiring(["class=red"]))
    assert certify.gate(run, requiring(["light=day"]) | {"allow_subset": True})
    for policy in (
        requiring(["light=day"]),
        requiring(["class=red,blue"]) | {"allow_subset": True},
    ):
        with pytest.raises(InputError, match=r"does not count .*blue"):
            certify.gate(run, policy)


def test_without_evidence_a_scope_must_be_repeated(run):
    certify.rederive(run, only=["height>=20px"])
    (run / "evidence.sqlite").unlink()
    trust = {"allow_unverified": True}
    assert certify.gate(run, requiring(["height>=20px", "light=day", "class!=blue"]) | trust)
    with pytest.raises(InputError, match="counts only objects"):
        certify.gate(run, requiring(["class=red"]) | trust)


@pytest.mark.parametrize(
    ("policy", "passed"),
    [
        ({"min_recall": "100%"}, True),
        ({"min_recall": "100%", "bound": "lower"}, False),
        ({"max_seconds_per_frame": 1000}, True),
        ({"max_seconds_per_frame": 1e-9}, False),
        ({"min_clips": 3}, True),
        ({"min_clips": 4}, False),
        (requiring(["light=day"], min_clips=2), False),
        (requiring(["class=red"], min_certified_by_patch={"20px": {"over": 1}}), True),
        (requiring(["class=green"], min_certified_by_patch={"30px": {"over": 0.1}}), False),
    ],
)
def test_floors(policy, passed, run):
    assert certify.gate(run, policy).passed == passed


def test_a_drop_within_a_requirement(run, tmp_path):
    baseline = shutil.copy(run / "report.json", tmp_path / "baseline.json")
    certify.rederive(run, config={"defense": {"inner_threshold": 0.9, "edge_threshold": 0.9}})
    results = [
        certify.gate(run, requiring([f"class={name}"], max_drop={"far": 0}), baseline=baseline)
        for name in ("red", "green")
    ]
    assert [result.checks[0].found for result in results] == ["0.0 points", "100.0 points"]


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        (requiring(["ligth=day"]), "requirement 'r': .*light"),
        (requiring(["height>500px"]), "no object is in scope"),
        (requiring(["height"]), "not a selector"),
        ({"requirements": [{"name": "r", "only": ["class=red"]}]}, "sets no floor"),
        ({"requirements": requiring([])["requirements"] * 2}, "two requirements"),
        ({"requirements": []}, "sets no floor"),
    ],
)
def test_what_cannot_be_judged(policy, cause, run):
    with pytest.raises(InputError, match=cause):
        certify.gate(run, policy)


def test_still_images_are_not_clips(finished):
    with pytest.raises(InputError, match="names no clips"):
        certify.gate(finished, {"min_clips": 1})


def test_attributes_are_part_of_the_data(scenes, tmp_path):
    rows = "".join(METADATA.splitlines(keepends=True)[:5])
    metadata, out, policy = write(tmp_path / "m.csv", rows), tmp_path / "run", {"min_recall": 0}
    certify.run(FACTORY, scenes, metadata=metadata, out=out)
    assert certify.gate(out, policy, data=scenes)
    assert certify.gate(out, policy, data=scenes, metadata=metadata)
    with pytest.raises(InputError, match="attributes of scene00"):
        certify.gate(out, policy, data=scenes, metadata=write(metadata, rows.replace("c0", "c9")))


def test_an_objects_attributes_are_part_of_the_data(scenes, tmp_path):
    label = {"category": "red", "box2d": {"x1": 5, "y1": 5, "x2": 70, "y2": 70}}
    frame = {"name": "scene00.png", "labels": [label | {"attributes": {"occluded": False}}]}
    data, out = write(scenes, json.dumps([frame])), tmp_path / "run"
    certify.run(FACTORY, data, out=out)
    assert certify.gate(out, {"min_recall": 0}, data=data)
    edit_json(data, lambda frames: frames[0]["labels"][0]["attributes"].update(occluded=True))
    with pytest.raises(InputError, match="attributes of scene00"):
        certify.gate(out, {"min_recall": 0}, data=data)


def test_leaving_out_images_without_objects_does_not_raise_precision(scenes, tmp_path):
    def unlabel_the_last(labels):
        labels["annotations"] = [row for row in labels["annotations"] if row["image_id"] < 3]

    edit_json(scenes, unlabel_the_last)
    sites = "file_name,site\n" + "".join(f"scene0{n}.png,{'aaab'[n]}\n" for n in range(4))
    run, policy = tmp_path / "run", {"min_precision": "90%"}
    certify.run(FACTORY, scenes, metadata=write(tmp_path / "sites.csv", sites), out=run)
    assert not certify.gate(run, policy)
    assert certify.rederive(run, only=["site=a"]).defended.precision > 0.9
    with pytest.raises(InputError, match="floors apply to others too"):
        certify.gate(run, policy)


def test_a_requirement_needs_every_spelling_of_its_class(scenes, tmp_path):
    def add_a_spelling(labels):
        labels["categories"].append({"id": 9, "name": "Red"})
        labels["annotations"].append({"image_id": 0, "category_id": 9, "bbox": [99, 99, 15, 15]})

    edit_json(scenes, add_a_spelling)
    certify.run(FACTORY, scenes, classes=["red"], out=tmp_path / "run")
    with pytest.raises(InputError, match="does not count Red"):
        certify.gate(tmp_path / "run", requiring(["class=red"]))


def test_a_group_floor_needs_every_class_of_the_group(run):
    groups = {"class_groups": {"ends": ["red", "blue"]}}
    certify.rederive(run, config={"defense": groups}, classes=["red"])
    floors = {"min_certified_by_group": {"ends": {"far": "90%"}}}
    with pytest.raises(InputError, match="does not count blue"):
        certify.gate(run, {"allow_subset": True, "threat": groups, **floors})


@pytest.mark.parametrize(
    "narrowed", [{"classes": ["red", "blue"]}, {"config": {"class_map": {"green": None}}}]
)
def test_precision_needs_the_classes_that_have_no_objects(narrowed, scenes, tmp_path):
    def unlabel_green(labels):
        labels["annotations"] = [row for row in labels["annotations"] if row["category_id"] != 2]

    edit_json(scenes, unlabel_green)
    assert certify.run(FACTORY, scenes, out=tmp_path / "run", **narrowed).defended.precision > 0.9
    assert certify.gate(tmp_path / "run", {"min_certified": {"far": 0}})
    with pytest.raises(InputError, match="does not count green"):
        certify.gate(tmp_path / "run", {"min_precision": "90%"})
