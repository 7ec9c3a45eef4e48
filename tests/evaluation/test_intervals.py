import numpy as np
import pytest
from scipy.stats import binomtest

from certify.evaluation.intervals import interval, intervals_of_format_1, pooled_interval
from certify.evaluation.sampling import independent_samples
from tests.benchmarks.intervals import Scenes, misses, paired_misses


@pytest.mark.parametrize("hits", [0, 11, 30])
def test_one_object_an_image_gives_the_exact_binomial_interval(hits):
    found = interval((np.arange(30) < hits).astype(int), np.ones(30, int))
    assert found == pytest.approx(tuple(binomtest(hits, 30).proportion_ci()))


def test_copies_of_an_object_add_no_confidence():
    single = (np.arange(40) < 10).astype(int)
    assert interval(20 * single, np.full(40, 20)) == pytest.approx(
        interval(single, np.ones(40, int)), abs=0.01
    )
    assert interval(np.array([30]), np.array([30])) == pytest.approx((0.025, 1))
    assert interval(np.array([0]), np.array([0])) == (0, 1)


@pytest.mark.parametrize(("images", "share"), [(8, 0.3), (60, 0.3), (60, 0.97)])
def test_the_interval_covers_the_truth_when_objects_are_correlated(images, share):
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(300):
        totals = rng.geometric(0.15, images)
        low, high = interval(
            rng.binomial(totals, rng.beta(2 * share, 2 * (1 - share), images)), totals
        )
        covered.append(low <= share <= high)
    assert np.mean(covered) >= 0.92


@pytest.mark.parametrize(("clips", "share"), [(6, 0.5), (20, 0.5), (20, 0.9)])
def test_the_interval_covers_the_truth_only_if_clips_are_resampled_whole(clips, share):
    rng, frames = np.random.default_rng(0), 20
    clip = np.repeat(np.arange(clips), frames)
    covered = []
    for _ in range(150):
        tracks = rng.geometric(0.2, clips)
        certified = rng.binomial(tracks, rng.beta(2 * share, 2 * (1 - share), clips))
        hits = rng.binomial(certified[clip], 0.95) + rng.binomial((tracks - certified)[clip], 0.05)
        truth = 0.95 * share + 0.05 * (1 - share)
        intervals = pooled_interval(hits, tracks[clip], clip), interval(hits, tracks[clip])
        covered.append([low <= truth <= high for low, high in intervals])
    by_clip, by_frame = np.mean(covered, axis=0)
    assert by_clip >= 0.93 and by_frame < 0.7


def test_the_lower_end_holds_when_rare_crowded_clips_are_the_hard_ones():
    scenes = Scenes("crowded", concentration=10, share=0.5)
    too_high, _ = misses(scenes, samples=20, trials=300)
    with intervals_of_format_1():
        assert too_high <= 0.04 < 0.1 < misses(scenes, samples=20, trials=300)[0]
    assert paired_misses(Scenes("crowded", 10, 0.9), samples=20, trials=150)[0] <= 0.05


def test_images_are_linked_through_clips_and_copies():
    hashes, clips = list("abcadef"), ["x", None, "y", "y", None, "z", "z"]
    assert independent_samples(hashes, clips).tolist() == [0, 1, 0, 0, 2, 3, 3]
