"""Figures for tracks. Each frame is certified alone, so the patch may change in every frame."""

import posixpath
from collections import defaultdict
from itertools import groupby

import numpy as np

from certify.data.attributes import as_text
from certify.evaluation.counting import Counted
from certify.evaluation.model import ByLocation, Track, Tracks
from certify.evaluation.rates import rates
from certify.proof.certificate import CERTIFIED, NO_POSITION, NOT_CERTIFIED
from detectors.boxes import Ints

WINDOWS = (1, 2, 5, 10, 30)


def describe_tracks(counted: Counted, verdicts: Ints, sample_of_object: Ints) -> Tracks | None:
    """Follow each track through the frames in which it is counted.

    Args:
        counted: The objects, of which some may have a `track` attribute.
        verdicts: Each object's verdicts, by location.
        sample_of_object: Each object's independent sample.

    Returns:
        The figures, or None if no counted object belongs to a track.
    """
    if not (tracks := _rows_by_track(counted)):
        return None
    frames = [verdicts[rows] for rows in tracks.values()]
    hits = np.array([(track == CERTIFIED).sum(axis=0) for track in frames])
    exposed = np.array([(track != NO_POSITION).any(axis=0) for track in frames])
    gaps = np.array([list(map(_longest_gap, track.T.tolist())) for track in frames])
    samples = sample_of_object[[rows[0] for rows in tracks.values()]]

    def within(window: int) -> Ints:
        # A track that is shorter than the window still needs one certified frame.
        holds = np.where((hits > 0) & (gaps < window), CERTIFIED, NOT_CERTIFIED)
        return np.where(exposed, holds, NO_POSITION)

    longest = max(map(len, frames))
    return Tracks(
        certified_every={str(n): rates(within(n), samples) for n in WINDOWS if n <= longest},
        longest_gap=ByLocation[int].of(gaps.max(axis=0).tolist()),
        each=[
            Track(
                clip=clip,
                track=track,
                name=str(counted.objects[rows[0]].name),
                frames=len(rows),
                certified_frames=ByLocation[int].of(hits[place].tolist()),
                longest_gap=ByLocation[int].of(gaps[place].tolist()),
            )
            for place, ((clip, _, track), rows) in enumerate(tracks.items())
        ],
    )


def _rows_by_track(counted: Counted) -> dict[tuple[str | None, str, str], list[int]]:
    """Each track's objects, in the order of their frames."""
    tracks, images = defaultdict(list), [counted.samples[row] for row in counted.image.tolist()]
    for row, (label, image) in enumerate(zip(counted.objects, images, strict=True)):
        if (track := label.attributes.get("track")) is not None:
            # Where the clips are not known, only their folders can keep two videos apart.
            folder = "" if image.clip else posixpath.dirname(image.name)
            tracks[image.clip, folder, as_text(track)].append(row)
    for rows in tracks.values():
        # Without frame numbers, the length comes first so that 9.jpg precedes 10.jpg.
        rows.sort(key=lambda row: (images[row].frame or 0, len(images[row].name)))
    return tracks


def _longest_gap(verdicts: list[int]) -> int:
    runs = groupby(verdict for verdict in verdicts if verdict != NO_POSITION)
    return max((len(list(run)) for verdict, run in runs if verdict == NOT_CERTIFIED), default=0)
