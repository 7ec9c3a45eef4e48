from dataclasses import replace

import pytest

from certify import InputError
from certify.config import load_config
from certify.data.classes import match_classes
from certify.data.dataset import Dataset, Label, Sample
from certify.data.formats import read_dataset
from tests.support.shared import shared

MODEL = ["__background__", "person", "N/A", "airplane", "N/A", "tv", "dining table"]


def labelling(*names, unused=()):
    sample = Sample("a", "a", 9, 9, [Label(name, (0, 0, 1, 1)) for name in names])
    return Dataset("COCO", "data.json", None, [*unused, *names], [sample], [])


def test_names_match_whatever_their_case_separators_or_number():
    data = labelling(
        "Person", "aeroplane", "tvmonitor", "Dining_Table", "Pedestrian", unused=["pieces"]
    )
    assert list(match_classes(data, MODEL, {}).labels.values()) == [1, 3, 5, 6, 1]


def test_an_exact_name_beats_a_synonym():
    assert match_classes(labelling("pedestrian"), ["person", "pedestrian"], {}).labels == {
        "pedestrian": 1
    }


def test_a_labelled_class_without_a_match_stops_the_run():
    data = labelling("person", "forklift")
    with pytest.raises(InputError, match=r"no class for 'forklift'.*class_map"):
        match_classes(data, MODEL, {})
    assert match_classes(data, MODEL, {}, ["Person"]).counted == {"person"}
    assert match_classes(data, MODEL, {"forklift": None}).counted == {"person"}
    assert match_classes(data, MODEL, {"Forklift": "tv"}).labels["forklift"] == 5


@pytest.mark.parametrize(
    ("class_map", "only", "cause"),
    [
        ({"person": "human"}, None, "no class for 'human'"),
        ({}, ["person,cat"], "no class 'cat'"),
        ({"person": "N/A"}, None, "several"),
    ],
)
def test_bad_choices(class_map, only, cause):
    with pytest.raises(InputError, match=cause):
        match_classes(labelling("person"), MODEL, class_map, only)


def test_a_coco_model_needs_no_map_for_voc_and_the_shipped_one_for_kitti(yolov8n):
    assert len(match_classes(read_dataset(shared("data/voc")), yolov8n.names, {}).counted) == 20
    kitti = read_dataset(shared("data/exports/kitti"))
    assert match_classes(kitti, yolov8n.names, load_config("kitti").class_map).counted == {
        "Car",
        "Truck",
        "Pedestrian",
        "Cyclist",
    }


def test_bdds_names_match_a_coco_model_in_bdd_alone():
    model = ["person", "bicycle", "motorcycle"]
    other = labelling("person", "rider", "bike", "motor", "traffic sign")
    bdd = replace(other, format="BDD100K")
    match = match_classes(bdd, model, {}, ["person,bicycle"])
    assert match.labels == {"person": 0, "rider": 0, "bike": 1, "motor": 2}
    assert match.counted == {"person", "bike"}
    with pytest.raises(InputError, match=r"'traffic sign'.*--classes \"person,rider,bike,motor\""):
        match_classes(bdd, model, {})
    assert match_classes(other, model, {}, ["person"]).labels == {"person": 0}
