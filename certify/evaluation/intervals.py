"""95% intervals for a share of objects, when the objects of one sample are correlated.

A sample is an image, or a whole clip.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from scipy.special import betaincinv, stdtrit

from detectors.boxes import Flags, Floats, Ints

RESAMPLES = 1000
_TAIL = 0.025
_UNSEEN_SAMPLES = 3  # the rule of three: what never occurs in n samples has a rate below 3/n
_AS_FORMAT_1 = ContextVar("as_format_1", default=False)


@contextmanager
def intervals_of_format_1() -> Iterator[None]:
    """Compute intervals as format 1 did within this block, so that its reports can be verified."""
    token = _AS_FORMAT_1.set(True)
    try:
        yield
    finally:
        _AS_FORMAT_1.reset(token)


def pooled_interval(hits: Ints | Flags, totals: Ints | Flags, samples: Ints) -> tuple[float, float]:
    """Return the `interval` for counts per object or per image, given the sample of each."""
    samples = np.unique(samples, return_inverse=True)[1]
    return interval(*(np.bincount(samples, counts).astype(np.int64) for counts in (hits, totals)))


def interval(hits: Ints, totals: Ints) -> tuple[float, float]:
    """Return the 95% interval for `hits.sum() / totals.sum()`, given counts per sample.

    Resampling the samples estimates how many independent objects they are worth. The interval is
    the exact binomial one for that number. Unlike resampled percentiles, it stays wide at 0/n and
    at n/n.
    """
    hits, totals = hits[totals > 0], totals[totals > 0]
    if not len(totals):
        return 0.0, 1.0
    share = hits.sum() / totals.sum()
    for_low, for_high = _independent_counts(hits, totals)
    low = betaincinv(for_low * share, for_low * (1 - share) + 1, _TAIL)
    high = betaincinv(for_high * share + 1, for_high * (1 - share), 1 - _TAIL)
    return float(low) if share > 0 else 0.0, float(high) if share < 1 else 1.0


def paired_interval(first: Flags, second: Flags, samples: Ints) -> tuple[float, float]:
    """Return the 95% interval for `second.mean() - first.mean()`, on the same objects.

    Args:
        first: For each object, whether the first run certifies it.
        second: The same for the second run.
        samples: The independent sample of each object.
    """
    samples, steps = np.unique(samples, return_inverse=True)[1], second.astype(np.int64) - first
    totals, net = np.bincount(samples), np.bincount(samples, steps).astype(np.int64)
    if (count := len(totals)) < 2:
        return -1.0, 1.0
    # A few long clips among short ones are worth fewer samples than there are.
    effective = max(totals.sum() ** 2 / float((totals**2).sum()), 2)
    variance = _resampled_shares(net, totals).var() * effective / (effective - 1)
    seen = stdtrit(effective - 1, _TAIL) * np.sqrt(variance)
    # The data may lack rare samples in which one run fails completely, so allow for them. Each
    # moves the result at least as far as any sample that was seen.
    moved = np.abs(net).max() / totals.sum() if net.any() else 1 / count
    # As in `interval`, one of them may be as large as the largest sample.
    lost = max(_UNSEEN_SAMPLES / count, 2 * totals.max() / totals.sum())
    down, up = (
        np.hypot(seen, max(run.mean() * lost, _UNSEEN_SAMPLES * moved)) for run in (first, second)
    )
    return max(float(steps.mean() - down), -1.0), min(float(steps.mean() + up), 1.0)


def _independent_counts(hits: Ints, totals: Ints) -> tuple[float, float]:
    """How many independent objects the samples are worth, for the lower and the upper end."""
    objects = int(totals.sum())
    share = hits.sum() / objects
    # What the objects are worth if those of one sample always pass or fail together.
    least = objects**2 / float((totals**2).sum())
    if least == objects or (hits * objects == totals * hits.sum()).all():
        return least, least  # one object per sample, or no spread to measure a correlation from
    # The data may lack a rare sample whose objects all fail, or all pass, so allow for one. Crowded
    # scenes are both rare and hard, so the failing one is as large as the largest that was seen.
    unseen, effective = np.array([totals.max() / objects, 1 / least]), max(least, 2)
    if _AS_FORMAT_1.get():
        unseen, effective = np.full(2, 1 / len(totals)), len(totals)
    variances = _resampled_shares(hits, totals).var() + (unseen * (share, 1 - share)) ** 2
    few_samples = (stdtrit(objects - 1, _TAIL) / stdtrit(effective - 1, _TAIL)) ** 2
    counts = np.maximum(np.minimum(share * (1 - share) / variances, objects) * few_samples, least)
    return float(counts[0]), float(counts[1])


def _resampled_shares(hits: Ints, totals: Ints) -> Floats:
    # Samples with equal counts are interchangeable, so the cost does not grow with their number.
    kinds, repeats = np.unique(np.stack([hits, totals], axis=1), axis=0, return_counts=True)
    # RandomState, whose stream NumPy keeps fixed, so that an old report still verifies.
    draws = np.random.RandomState(0).multinomial(len(hits), repeats / len(hits), RESAMPLES)
    drawn = draws @ kinds
    shares: Floats = drawn[:, 0] / drawn[:, 1]
    return shares
