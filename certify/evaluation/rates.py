"""Counting verdicts, over all objects or a slice of them.

`verdicts` has one row per object, and one column per location. `samples` gives the independent
sample (an image, or a whole clip) that each object belongs to.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from certify.evaluation.intervals import pooled_interval
from certify.evaluation.model import ByLocation, Certified, Fraction
from certify.proof.certificate import CERTIFIED, NO_POSITION
from detectors.boxes import Ints


def share(hits: int, total: int) -> float | None:
    """Return `hits / total`, or None if there is nothing to count."""
    return float(hits / total) if total else None


def recalls(verdicts: Ints) -> ByLocation[Fraction | None]:
    """Return the certified recall at each location, without counts or intervals."""
    hits, totals = (verdicts == CERTIFIED).sum(axis=0), (verdicts != NO_POSITION).sum(axis=0)
    return ByLocation[Fraction | None].of(map(share, hits, totals))


def rate(verdicts: Ints, samples: Ints) -> Certified:
    """Return the certified recall and its interval, given the verdicts for one location."""
    hits, exposed = verdicts == CERTIFIED, verdicts != NO_POSITION
    certified, total = hits.sum(), exposed.sum()
    return Certified(
        certified=certified,
        total=total,
        recall=share(certified, total),
        interval=pooled_interval(hits, exposed, samples),
    )


def rates(verdicts: Ints, samples: Ints) -> ByLocation[Certified]:
    """Return the `rate` at each location."""
    # The verdicts for `over` and `anywhere` are often the same, and an interval takes time.
    distinct = {column.tobytes(): column for column in verdicts.T}
    found = {key: rate(column, samples) for key, column in distinct.items()}
    return ByLocation[Certified].of(found[column.tobytes()] for column in verdicts.T)


def rates_by(
    keys: Sequence[str | None], verdicts: Ints, samples: Ints
) -> dict[str, ByLocation[Certified]]:
    """Return the `rates` of the objects with each key but None, the most common key first."""
    column = np.array(keys, object)
    slices = ((key, column == key) for key, _ in Counter(keys).most_common() if key is not None)
    return {key: rates(verdicts[rows], samples[rows]) for key, rows in slices}
