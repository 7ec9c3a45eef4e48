import numpy as np
import pytest
from scipy.stats import binomtest

from certify.evaluation.intervals import interval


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
