"""95% intervals for a share of objects, when the objects of one image are correlated."""

import numpy as np
from scipy.special import betaincinv, stdtrit

from detectors.boxes import Floats, Ints

RESAMPLES = 1000
_TAIL = 0.025


def pooled_interval(hits: Ints, totals: Ints, samples: Ints) -> tuple[float, float]:
    """Return the `interval` for counts per image, given each image's independent sample."""
    return interval(*(np.bincount(samples, counts).astype(np.int64) for counts in (hits, totals)))


def interval(hits: Ints, totals: Ints) -> tuple[float, float]:
    """Takes counts by image.

    Resampling images says how many independent objects these are worth, and the interval is the
    exact binomial one for that many. Unlike resampled percentiles, it stays wide at 0/n and n/n.
    """
    hits, totals = hits[totals > 0], totals[totals > 0]
    if not len(totals):
        return 0.0, 1.0
    share = hits.sum() / totals.sum()
    # The sample may lack a rare image whose objects all fall, or all stand: allow for one.
    count = _independent_count(hits, totals, share)
    low = betaincinv(count * share, count * (1 - share) + 1, _TAIL)
    count = _independent_count(hits, totals, 1 - share)
    high = betaincinv(count * share + 1, count * (1 - share), 1 - _TAIL)
    return float(low) if share > 0 else 0.0, float(high) if share < 1 else 1.0


def _independent_count(hits: Ints, totals: Ints, unseen_deviation: float) -> float:
    objects, images = int(totals.sum()), len(totals)
    share = hits.sum() / objects
    # What the objects are worth if those of an image always stand or fall together.
    least = objects**2 / float((totals**2).sum())
    if least == objects or (hits * objects == totals * hits.sum()).all():
        return least  # one object an image, or no spread to measure a correlation from
    variance = _resampled_shares(hits, totals).var() + (unseen_deviation / images) ** 2
    few_images = (stdtrit(objects - 1, _TAIL) / stdtrit(images - 1, _TAIL)) ** 2
    return max(float(min(share * (1 - share) / variance, objects) * few_images), least)


def _resampled_shares(hits: Ints, totals: Ints) -> Floats:
    # Images with equal counts are interchangeable, so the cost does not grow with their number.
    kinds, repeats = np.unique(np.stack([hits, totals], axis=1), axis=0, return_counts=True)
    # RandomState, whose stream NumPy keeps fixed, so that an old report still verifies.
    draws = np.random.RandomState(0).multinomial(len(hits), repeats / len(hits), RESAMPLES)
    drawn = draws @ kinds
    shares: Floats = drawn[:, 0] / drawn[:, 1]
    return shares
