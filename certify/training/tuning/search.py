"""Choosing the defence that certifies the most objects within a loss of precision."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from certify.config import Config, load_config
from certify.data.dataset import Dataset
from certify.defense.settings import Defense
from certify.defense.views import is_wide
from certify.errors import InputError
from certify.evidence.record import RunRecord, short_hash
from certify.evidence.store import Evidence
from certify.proof.threat import LOCATIONS, Location
from certify.training.tuning.trials import Trial, Trials
from detectors.boxes import Floats

_RIVAL_PENALTIES = (0.0, 0.3)
_RESCORER_WEIGHTS = (0.25, 0.5)
_PRUNE_THRESHOLDS = (0.75, 0.85, 0.95)
_COVERAGES = (0, 0.2, 0.5)
_FINE_CUTS_MUST_GAIN = 0.03  # on average over the locations, since they make every frame slower

Rank = Callable[[Trial], tuple[float, ...]]


@dataclass(frozen=True)
class Tuned:
    """The result of tuning. All figures are for the tuning images.

    Attributes:
        config: The config that was written.
        best: Its loss of precision and certified recall.
        single: For comparison, the best result with one shared threshold and no rival penalty.
        trade_off: The same two results at other losses of precision.
    """

    config: Config
    best: Trial
    single: Trial
    trade_off: dict[float, tuple[Trial, Trial]] = field(repr=False)


def view_choices(config: Config, lines: Sequence[int], dataset: Dataset) -> list[Config]:
    """Return a settled config, and the variants of it whose views tuning also tries."""
    defense = config.defense
    changes: list[dict[str, object]] = [
        {"lines": count} for count in dict.fromkeys(lines) if count != defense.lines
    ]
    has_them = defense.fine_cuts == "always" or (
        defense.fine_cuts == "wide" and all(is_wide(s.width, s.height) for s in dataset.samples)
    )
    if not lines and defense.views == "crop" and not has_them:
        changes.append({"fine_cuts": "always"})
    return [config, *(load_config({"defense": change}, base=config) for change in changes)]


def tune_on(
    evidence: Evidence, records: Sequence[RunRecord], max_loss: float, objective: Location | None
) -> Tuned:
    """Search the stored evidence for the best defence.

    Args:
        evidence: Holds the passes of every record.
        records: The runs of `view_choices`, which differ only in their views.
        max_loss: The precision that the defence may lose, in percentage points.
        objective: The location to favour, or None to weigh far, close and over alike.
    """
    given = records[0].config.defense
    weights = _RESCORER_WEIGHTS if records[0].rescorer else (given.rescorer_weight,)
    # Past the limit, both for the plot and because a recovered true box can raise precision again.
    widest = max(2 * max_loss, 4)
    trials: list[Trial] = []
    for record, penalty, weight in product(records, _RIVAL_PENALTIES, weights):
        admission = {"rival_penalty": penalty, "rescorer_weight": weight}
        defense = record.config.defense.model_copy(update=admission)
        trials += Trials(evidence, record, defense).within(widest)
    best, single, rank = _choose(trials, given, max_loss, objective)
    record = next(r for r in records if _views(r.config.defense) == _views(best.defense))
    best = _with_best_pruning(evidence, record, best, rank, max_loss)
    tuned_on = " ".join(sorted(set(map(short_hash, record.image_hashes))))
    config = record.config.model_copy(update={"defense": best.defense, "tuned_on": tuned_on})
    losses = np.linspace(0, widest, 9).tolist()
    trade_off = {loss: _choose(trials, given, loss, objective)[:2] for loss in losses}
    return Tuned(config, best, single, trade_off)


def _choose(
    trials: list[Trial], given: Defense, max_loss: float, objective: Location | None
) -> tuple[Trial, Trial, Rank]:
    affordable = [trial for trial in trials if trial.loss <= max_loss]
    shared = (
        trial
        for trial in affordable
        if trial.defense.inner_threshold == trial.defense.edge_threshold
        and not trial.defense.rival_penalty
        and _views(trial.defense) == _views(given)
    )
    if (single := max(shared, key=lambda trial: trial.recall.sum(), default=None)) is None:
        raise InputError(
            "even thresholds of 1 lose too much precision; scores must lie from 0 to 1"
        )

    def rank(trial: Trial) -> tuple[float, ...]:
        defense, gain = trial.defense, _gain(trial.recall, single.recall)
        first = (
            trial.recall[LOCATIONS.index(objective)]
            if objective
            else (trial.recall >= single.recall).all()
        )
        if defense.fine_cuts != given.fine_cuts:
            gain -= _FINE_CUTS_MUST_GAIN
        return float(first), gain, -trial.loss, -defense.lines, -defense.rival_penalty

    return max(affordable, key=rank), single, rank


def _with_best_pruning(
    evidence: Evidence, record: RunRecord, best: Trial, rank: Rank, max_loss: float
) -> Trial:
    """Take another prune threshold only if it loses nothing, at any coverage or location.

    A lower one could buy overlap with coverage, and a higher one with a neighbour's witnesses.
    """

    def strict(trials: Trials, trial: Trial) -> Floats:
        return np.stack([trials.strict_recall(trial, coverage) for coverage in _COVERAGES])

    before = strict(Trials(evidence, record, best.defense), best)
    choices = [(_gain(before, before), best)]
    for threshold in sorted(set(_PRUNE_THRESHOLDS) - {best.defense.prune_threshold}):
        defense = best.defense.model_copy(update={"prune_threshold": threshold})
        trials = Trials(evidence, record, defense)
        if other := max(trials.within(max_loss), key=rank, default=None):
            after = strict(trials, other)
            if (after >= before).all() and rank(other)[0] >= rank(best)[0]:
                choices.append((_gain(after, before), other))
    return max(choices, key=lambda choice: choice[0])[1]


def _gain(recall: Floats, reference: Floats) -> float:
    """The mean ratio over far, close and over, so that over counts for as much as far."""
    return float((recall[..., :3] / np.maximum(reference[..., :3], 0.01)).mean())


def _views(defense: Defense) -> tuple[int, str]:
    return defense.lines, defense.fine_cuts
