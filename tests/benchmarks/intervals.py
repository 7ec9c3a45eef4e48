"""How often the 95% intervals miss the true value, on simulated clips.

python -m tests.benchmarks.intervals
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import expit, logit

from certify.evaluation.intervals import interval, paired_interval

_MEAN_SIZE = 110  # objects in a clip, over all its frames
_MANY = 200_000  # clips, to find the true value


@dataclass(frozen=True)
class Scenes:
    """A population of clips.

    `kind` is "equal" (in size), "unequal" (log-normal sizes) or "crowded" (the same sizes, and the
    odds of a certificate fall in proportion to the size). With a low `concentration`, the objects
    of one clip nearly always pass or fail together.
    """

    kind: str
    concentration: float
    share: float

    def draw(self, rng, count):
        """Return the chance of a certificate in each clip, and its number of objects."""
        totals = np.full(count, _MEAN_SIZE)
        if self.kind != "equal":
            totals = np.ceil(rng.lognormal(4, 1.2, count)).astype(int)
        mean = expit(logit(self.share) - np.log(totals / _MEAN_SIZE) * (self.kind == "crowded"))
        return rng.beta(self.concentration * mean, self.concentration * (1 - mean)), totals


def misses(scenes, samples, trials):
    """Return how often the interval lies above the true recall, and how often below."""
    rng = np.random.default_rng(0)
    chances, totals = scenes.draw(rng, _MANY)
    drawn = (scenes.draw(rng, samples) for _ in range(trials))
    found = [interval(rng.binomial(counts, chance), counts) for chance, counts in drawn]
    return _outside(found, np.average(chances, weights=totals))


def paired_misses(scenes, samples, trials):
    """The same for a difference. Run A certifies half of all objects, and B loses some of those."""
    rng, found = np.random.default_rng(0), []
    chances, totals = scenes.draw(rng, _MANY)
    for _ in range(trials):
        kept, counts = scenes.draw(rng, samples)
        clip = np.repeat(np.arange(samples), counts)
        a = rng.random(len(clip)) < 0.5
        found.append(paired_interval(a, a & (rng.random(len(clip)) < kept[clip]), clip))
    return _outside(found, (np.average(chances, weights=totals) - 1) / 2)


def _outside(intervals, truth):
    lows, highs = np.transpose(intervals)
    return (lows > truth).mean(), (highs < truth).mean()


def main(trials=500):
    print("The worst of four populations: coverage (and the share with the lower end too high)")
    for measure, kind in product((misses, paired_misses), ("equal", "unequal", "crowded")):
        populations = [Scenes(kind, *pair) for pair in product((0.5, 10), (0.5, 0.9))]
        cells = []
        for samples in (6, 20, 100):
            found = np.array([measure(scenes, samples, trials) for scenes in populations])
            coverage, too_high = 1 - found.sum(axis=1).max(), found[:, 0].max()
            cells.append(f"{samples} clips {coverage:.1%} ({too_high:.1%})")
        print(f"{measure.__name__}, {kind}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
