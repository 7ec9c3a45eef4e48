"""Faster R-CNN and DETR have their own defaults, which must never change a stated setting."""

from typing import get_args

import pytest
import yaml

import certify
from certify import DefendedDetector, InputError
from certify.config import load_config
from certify.defense.families import family_defaults
from detectors import load
from detectors.protocol import Family
from tests.support.scenes import FACTORY
from tests.support.traits import Traits

FAMILIES = pytest.mark.parametrize("family", get_args(Family))


def settled(config, family):
    return load_config(config).settled(Traits(1, family)).defense


@FAMILIES
@pytest.mark.parametrize("config", [None, "default", "kitti", {"threat": {"patch": "2%"}}])
def test_keys_that_are_left_out_are_the_familys(config, family):
    assert settled(config, family).model_dump().items() >= family_defaults(family, 0.25).items()


@FAMILIES
def test_a_stated_key_stays_even_at_the_general_default(family):
    defense = settled({"defense": {"inner_threshold": 0.53, "depth": None}}, family)
    assert (defense.inner_threshold, defense.depth) == (0.53, 1)
    assert defense.edge_threshold == family_defaults(family, 0.25)["edge_threshold"]


@FAMILIES
@pytest.mark.parametrize("config", [{"format": 1}, "objectseeker", "two-patches"])
def test_released_configs_and_other_views_ignore_the_family(config, family):
    assert settled(config, family) == settled(config, None)


@FAMILIES
def test_a_settled_defence_is_final(family):
    general = settled(None, None)
    assert general.settled(Traits(0.4, family)) == general


def test_what_is_certified_is_deployed(scenes, tmp_path):
    detector = load(FACTORY)
    detector.family = "detr"
    config = {"defense": {"inner_threshold": 0.53}}
    report = certify.run(detector, scenes, config=config, limit=1, out=tmp_path)
    assert report.config.defense == DefendedDetector(detector, config).defense
    assert report.config.defense == settled(config, "detr") != settled(config, None)
    assert certify.rederive(tmp_path, config=load_config(config)).config == report.config

    keys = yaml.safe_load((tmp_path / "certified.yaml").read_text())
    assert DefendedDetector(detector, keys).defense == report.config.defense
    del keys["defense"]["inner_threshold"]
    with pytest.raises(InputError, match="edited after it was certified"):
        DefendedDetector(detector, keys)


@pytest.mark.parametrize("family", [*get_args(Family), None])
def test_the_default_config_resets_a_run(family):
    run = load_config({"format": 1}).settled(Traits(1, family))
    assert load_config("default", base=run).settled(Traits(1, family)).defense == settled(
        None, family
    )


@FAMILIES
def test_the_thresholds_follow_the_base_threshold_on_a_coarse_grid(family):
    bases = [step / 100 for step in range(101)]
    chosen = [
        settled({"defense": {"base_threshold": base}}, family).edge_threshold for base in bases
    ]
    assert chosen == sorted(chosen) and chosen[-1] == 1
    for base, threshold in zip(bases, chosen, strict=True):
        assert threshold >= base and threshold == round(threshold * 200) / 200
