"""Minority Reports and PatchCleanser: what each answers, and when no patch can change that.

Both see an image only through an `Oracle`: the labels that it gets under pairs of masks. A mask
paired with itself is one mask. A pair that hides the patch gives the clean image's label.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple, Protocol

Pair = tuple[int, int]


class Vote(NamedTuple):
    label: int
    firm: bool  # it leads by more than rounding could change


class Oracle(Protocol):
    masks: int

    def votes(self, pairs: Sequence[Pair]) -> Iterator[Vote]:
        """In order, and computed only as far as they are read."""


class Answer(NamedTuple):
    label: int
    alert: bool = False


def minority_reports(oracle: Oracle) -> Answer:
    """The commonest one-mask label, and an alert if any differs."""
    labels = _one_mask_labels(oracle)
    return Answer(_commonest(labels), alert=len(set(labels)) > 1)


def patchcleanser(oracle: Oracle) -> Answer:
    """A dissenting label that no second mask changes, or else the commonest."""
    labels = _one_mask_labels(oracle)
    majority = _commonest(labels)
    for first, label in enumerate(labels):
        seconds = [(first, second) for second in range(oracle.masks)]
        if label != majority and all(vote.label == label for vote in oracle.votes(seconds)):
            return Answer(label)
    return Answer(majority)


def certified_right_or_alerted(oracle: Oracle, truth: int) -> bool:
    """The mask that hides the patch still votes for the truth: the rest agree, or alert."""
    return _all_firmly(truth, oracle.votes(_alone(oracle)))


def certified_right(oracle: Oracle, truth: int) -> bool:
    """Every pair that includes the mask that hides the patch votes for the truth.

    So no wrong label survives the second round. And if the truth is not the majority, that mask
    dissents, and survives.
    """
    pairs = list(combinations(range(oracle.masks), 2))
    return certified_right_or_alerted(oracle, truth) and _all_firmly(truth, oracle.votes(pairs))


def _alone(oracle: Oracle) -> list[Pair]:
    return [(mask, mask) for mask in range(oracle.masks)]


def _one_mask_labels(oracle: Oracle) -> list[int]:
    return [vote.label for vote in oracle.votes(_alone(oracle))]


def _commonest(labels: Sequence[int]) -> int:
    return Counter(labels).most_common(1)[0][0]


def _all_firmly(truth: int, votes: Iterable[Vote]) -> bool:
    return all(vote.firm and vote.label == truth for vote in votes)
