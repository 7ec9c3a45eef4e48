import json
import shutil

import numpy as np
import pytest

import certify
from certify.evaluation.intervals import paired_interval
from certify.proof.threat import LOCATIONS
from tests.support.labelled import write

STRICT = {"defense": {"inner_threshold": 0.9, "edge_threshold": 0.9}}


@pytest.fixture
def strict(finished, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "strict")
    certify.rederive(folder, config=STRICT)
    return folder


def test_the_json_counts_what_the_reports_list(cli, finished, strict, tmp_path):
    outcome = cli("compare", finished, strict, "--json", "--out", tmp_path / "out")
    result = json.loads(outcome.out)
    assert result == json.loads((tmp_path / "out/compare.json").read_text())
    a, b = (json.loads((run / "report.json").read_text()) for run in (finished, strict))
    for at in LOCATIONS:
        pairs = [(x[at], y[at]) for x, y in zip(a["objects"], b["objects"], strict=True)]
        change = result[at]
        assert (change["gained"], change["lost"]) == (
            pairs.count((False, True)),
            pairs.count((True, False)),
        )
        recalls = [side["certified"][at]["recall"] for side in (a, b)]
        assert change["difference"] == pytest.approx(recalls[1] - recalls[0])
        assert change["interval"][0] < change["difference"] < change["interval"][1]
    assert result["far"]["lost"] == result["by_attribute"]["class"]["green"]["far"]["lost"] == 6
    assert result["differences"]["defense.inner_threshold"][1] == "0.9"
    backwards = certify.compare(strict, finished).far
    assert (backwards.gained, backwards.interval[1]) == (
        6,
        pytest.approx(-result["far"]["interval"][0]),
    )


def test_clips_and_attributes_of_either_run_are_used(finished, strict, tmp_path):
    by_image = certify.compare(finished, strict)
    rows = "".join(f"scene0{n}.png,<i>{n % 2},c{n // 3}\n" for n in range(6))
    certify.rederive(finished, metadata=write(tmp_path / "m.csv", f"file_name,side,clip\n{rows}"))
    by_clip = certify.compare(finished, strict, by=["Side"], out=tmp_path / "out")
    assert (by_image.samples, by_clip.samples, by_clip.resampled) == (6, 2, "clips")
    assert by_clip.far.interval[1] > by_image.far.interval[1]
    assert by_clip.by_attribute["side"]["<i>1"].far.lost == 3
    assert "<i>1" not in (tmp_path / "out/compare.html").read_text()


def test_the_page_has_images_only_if_both_runs_allow_it(cli, finished, strict, tmp_path):
    command, page = ("compare", finished, strict, "--out", tmp_path), tmp_path / "compare.html"
    assert "-33.3" in cli(*command).out and "data:image/jpeg" in page.read_text()
    certify.rederive(strict, pictures=False)
    assert cli(*command).code == 0 and "data:image/jpeg" not in page.read_text()
    write(page, "mine")
    assert (cli(*command).code, page.read_text()) == (2, "mine")


def test_other_objects_are_refused_and_another_claim_is_flagged(cli, finished, strict):
    assert certify.compare(finished, strict).warnings == []
    certify.rederive(strict, patch="3px")
    assert "different claims" in cli("compare", finished, strict).out
    assert "height" in cli("compare", finished, strict, "--by", "hieght").err
    certify.rederive(strict, only=["height>9px"])
    outcome = cli("compare", finished, strict)
    assert (outcome.code, "another scope" in outcome.err) == (2, True)


def test_repeating_the_frames_of_a_clip_does_not_narrow_the_interval():
    rng = np.random.default_rng(0)
    columns = rng.random(200) < 0.4, rng.random(200) < 0.5, rng.integers(0, 12, 200)
    once, repeated = (paired_interval(*(np.tile(c, n) for c in columns)) for n in (1, 10))
    assert repeated == pytest.approx(once)


@pytest.mark.parametrize(("clips", "affected"), [(4, 1), (8, 0.3), (20, 0.1), (40, 1), (100, 0.05)])
def test_the_paired_interval_covers_the_true_difference(clips, affected):
    """A certifies 40%. B loses a third of those in some clips, and gains 5% of the rest."""
    rng, covered, widths = np.random.default_rng(clips), 0, []
    for _ in range(300):
        clip = np.repeat(np.arange(clips), 1 + rng.geometric(1 / 15, clips))
        loss = rng.beta(1, 2, clips) * (rng.random(clips) < affected)
        a = rng.random(len(clip)) < rng.beta(2, 3, clips)[clip]
        b = rng.random(len(clip)) < np.where(a, 1 - loss[clip], 0.05)
        low, high = paired_interval(a, b, clip)
        covered += low <= 0.6 * 0.05 - 0.4 * affected / 3 <= high
        widths.append(high - low)
    assert covered / 300 >= 0.94
    assert np.mean(widths) < 4 / np.sqrt(clips)
