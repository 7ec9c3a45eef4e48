"""Counting verdicts, over all objects or a slice of them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from certify.evaluation.intervals import interval
from certify.evaluation.model import ByLocation, Certified, Fraction
from certify.proof.certificate import CERTIFIED, NO_POSITION
from certify.proof.threat import LOCATIONS
from detectors.boxes import Ints


def share(hits: int, total: int) -> float | None:
    return float(hits / total) if total else None


def recalls(decided: Ints) -> ByLocation[Fraction | None]:
    shares = map(share, (decided == CERTIFIED).sum(axis=0), (decided != NO_POSITION).sum(axis=0))
    return ByLocation[Fraction | None](**dict(zip(LOCATIONS, shares, strict=True)))


def rate(verdicts: Ints, image: Ints) -> Certified:
    """`image` says which image each verdict's object is in."""
    totals = np.bincount(image[verdicts != NO_POSITION])
    hits = np.bincount(image[verdicts == CERTIFIED], minlength=len(totals))
    certified, total = hits.sum(), totals.sum()
    return Certified(
        certified=certified,
        total=total,
        recall=share(certified, total),
        interval=interval(hits, totals),
    )


def rates(decided: Ints, image: Ints) -> ByLocation[Certified]:
    return ByLocation[Certified](
        **{at: rate(column, image) for at, column in zip(LOCATIONS, decided.T, strict=True)}
    )


def rates_by(
    keys: Sequence[str | None], decided: Ints, image: Ints
) -> dict[str, ByLocation[Certified]]:
    """For each key but None, the commonest first."""
    column = np.array(keys, object)
    slices = ((key, column == key) for key, _ in Counter(keys).most_common() if key is not None)
    return {key: rates(decided[rows], image[rows]) for key, rows in slices}
