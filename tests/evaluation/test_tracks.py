import numpy as np
import pytest

from certify.data.classes import ClassMatch
from certify.data.dataset import Label, Sample
from certify.evaluation.counting import Counted
from certify.evaluation.tracks import describe_tracks
from certify.proof.threat import LOCATIONS


def clips(count, frames, tracks):
    """Every clip numbers its tracks from 0. The images are in the order of their names."""
    labels = [Label("person", (0, 0, 9, 9), attributes={"track": n}) for n in range(tracks)]
    samples = [
        Sample(f"{clip}-{frame}.jpg", "", 99, 99, labels, clip=str(clip), frame=frame)
        for clip in range(count)
        for frame in sorted(range(frames), key=str)
    ]
    match = ClassMatch({"person": 0}, frozenset({"person"}), frozenset())
    return Counted(samples, match, np.ones(len(samples), bool))


@pytest.mark.parametrize(("seed", "frames"), [(0, 12), (1, 12), (2, 5)])
def test_tracks_against_every_window(seed, frames):
    counted, rng = clips(3, frames, tracks=4), np.random.default_rng(seed)
    by_frame = rng.random((3, frames, 4, 4)) < [0.9, 0.6, 0.3, 0.1]
    verdicts = np.vstack([by_frame[int(s.clip), s.frame] for s in counted.samples]).astype(int)
    found = describe_tracks(counted, verdicts, counted.image // frames)
    assert list(found.certified_every) == ["1", "2", "5", "10"][: 3 + (frames >= 10)]
    for column, at in enumerate(LOCATIONS):
        tracks = [by_frame[clip, :, track, column] for clip in range(3) for track in range(4)]
        for window, rates in found.certified_every.items():
            starts = range(frames - int(window) + 1)
            holds = [all(track[n : n + int(window)].any() for n in starts) for track in tracks]
            assert (rates[at].certified, rates[at].total) == (sum(holds), 12)
        gaps = [max(map(len, "".join(map(str, t.astype(int))).split("1"))) for t in tracks]
        assert [track.longest_gap[at] for track in found.each] == gaps
        assert found.longest_gap[at] == max(gaps)


def test_a_short_track_still_needs_a_certified_frame():
    counted = clips(2, frames=5, tracks=1)
    counted = Counted(counted.samples[:6], counted.match, counted.image_in_scope[:6])
    verdicts = np.repeat([[1], [1], [1], [1], [1], [0]], 4, axis=1)
    assert describe_tracks(counted, verdicts, counted.image).certified_every["5"].far.recall == 0.5


def test_tracks_of_different_clips_are_grouped_apart():
    assert list(clips(2, 3, tracks=2).groups(["track"])["track"]) == ["0/0", "0/1", "1/0", "1/1"]
