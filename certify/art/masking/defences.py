"""Minority Reports and PatchCleanser: their answers, and when no patch can change them.

Both see an image only through an `Oracle`, which gives its label under a pair of masks. Pairing a
mask with itself gives one mask. If a pair hides the patch, the label is the same as without it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple, Protocol

Pair = tuple[int, int]


class Vote(NamedTuple):
    """The label of a masked image."""

    label: int
    firm: bool  # the label leads by more than rounding could change
    margin: float = 0  # its score minus the next best; used only to choose what to try first


class Oracle(Protocol):
    """Classifies one image under its masks, which are numbered from 0 to `masks` - 1."""

    masks: int

    def votes(self, pairs: Sequence[Pair]) -> Iterator[Vote]:
        """Yield the vote for each pair, in order. Votes are computed only when needed."""


class Answer(NamedTuple):
    """A defence's label for an image, and whether it raises an alert."""

    label: int
    alert: bool = False


def minority_reports(oracle: Oracle) -> Answer:
    """Return the most common one-mask label, with an alert if any label differs."""
    labels = _one_mask_labels(oracle)
    return Answer(_most_common(labels), alert=len(set(labels)) > 1)


def patchcleanser(oracle: Oracle) -> Answer:
    """Return a minority label that no second mask changes, or else the most common label."""
    labels = _one_mask_labels(oracle)
    majority = _most_common(labels)
    for first, label in enumerate(labels):
        seconds = [(first, second) for second in range(oracle.masks)]
        if label != majority and all(vote.label == label for vote in oracle.votes(seconds)):
            return Answer(label)
    return Answer(majority)


def certified_right_or_alerted(oracle: Oracle, truth: int) -> bool:
    """Whether Minority Reports is certified: every one-mask vote is firmly correct.

    The mask that hides the patch then still votes correctly. The others agree, or cause an alert.
    """
    return _all_firmly(truth, oracle.votes(_alone(oracle)))


def certified_right(oracle: Oracle, truth: int) -> bool:
    """Whether PatchCleanser is certified: every two-mask vote is firmly correct.

    Every pair with the mask that hides the patch then still votes correctly, so no wrong label
    survives the second round. If the correct label is not the majority, that mask's vote survives.
    """
    margins = [vote.margin for vote in oracle.votes(_alone(oracle))]
    # The order does not change the result, but a wrong vote is found sooner among the weakest.
    pairs = sorted(
        combinations(range(oracle.masks), 2), key=lambda p: margins[p[0]] + margins[p[1]]
    )
    return certified_right_or_alerted(oracle, truth) and _all_firmly(truth, oracle.votes(pairs))


def _alone(oracle: Oracle) -> list[Pair]:
    return [(mask, mask) for mask in range(oracle.masks)]


def _one_mask_labels(oracle: Oracle) -> list[int]:
    return [vote.label for vote in oracle.votes(_alone(oracle))]


def _most_common(labels: Sequence[int]) -> int:
    return Counter(labels).most_common(1)[0][0]


def _all_firmly(truth: int, votes: Iterable[Vote]) -> bool:
    return all(vote.firm and vote.label == truth for vote in votes)
