"""Reading and writing video with OpenCV, which reports neither a damaged frame nor a full disk."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from certify.data.images import MAX_PIXELS
from certify.errors import InputError
from certify.files import reading, replacing
from certify.overwriting import STAMP
from certify.runs.mp4 import free_box, video_seconds
from detectors.protocol import Pixels

_MP4_SUFFIXES = {".mp4", ".m4v", ".mov"}
# Playlists are left out on purpose: FFmpeg would open them, and they can name other hosts.
VIDEO_SUFFIXES = _MP4_SUFFIXES | {".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".ts"}
_END_FRAMES = 2.5  # the last frame's own duration, and a margin for cuts between two frames


@dataclass(frozen=True)
class Video:
    """A video file, and what is known about it before it is decoded."""

    path: Path
    frame_rate: float
    declared_frames: int  # may include trimmed or empty frames, or be an estimate
    stored_frames: int  # the compressed frames that are really in the file

    @staticmethod
    def open(path: Path) -> "Video":
        """Read the header and count the frames. Raises InputError if there are none."""
        with _capture(path) as capture:
            width, height = map(capture.get, (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT))
            if width * height > MAX_PIXELS:
                raise InputError(
                    f"{path}: the frames are larger than the limit of "
                    f"{MAX_PIXELS // 10**6} megapixels"
                )
            rate, declared = map(capture.get, (cv2.CAP_PROP_FPS, cv2.CAP_PROP_FRAME_COUNT))
        if not (stored := _count_stored_frames(path)):
            raise InputError(f"{path}: not a readable video")
        return Video(path, rate or 25, max(int(declared), 0), stored)

    def frames(self) -> Iterator[Pixels]:
        """Yield the upright RGB frames. Raises InputError where the video is damaged or cut off."""
        seconds: list[float] = []
        with _capture(self.path) as capture:
            capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # OpenCV 4.11 has it off by default
            while (frame := capture.read())[0]:
                seconds.append(capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)
                yield np.asarray(cv2.cvtColor(frame[1], cv2.COLOR_BGR2RGB), np.uint8)
            count = len(seconds)
            # A damaged frame looks like the end, except that later frames can still be read.
            more_follow = any(capture.grab() for _ in range(count, self.stored_frames))
        if more_follow or not count or self._ends_early(seconds):
            raise InputError(
                f"{self.path}: the video is damaged or incomplete after frame {count} of "
                f"{max(self.declared_frames, self.stored_frames)}"
            )

    def _ends_early(self, seconds: list[float]) -> bool:
        """Whether frames with these timestamps fall short of a duration that is known exactly."""
        # The count alone is not enough: a trimmed clip has fewer frames than it declares too.
        if len(seconds) >= self.declared_frames:
            return False
        longest_frame = np.diff(sorted(seconds)).max(initial=1 / self.frame_rate)
        end = float(max(seconds) + _END_FRAMES * longest_frame)
        if self.path.suffix.lower() in _MP4_SUFFIXES:
            return end < video_seconds(self.path)
        return self.path.suffix.lower() == ".avi" and end < self.declared_frames / self.frame_rate


def write_video(frames: Iterable[Pixels], target: Path, frame_rate: float) -> None:
    """Write RGB frames as an MP4 file. If `frames` raises an error, the earlier frames are kept.

    Raises:
        InputError: The file could not be written completely.
    """
    writer, count, interruption = cv2.VideoWriter(), 0, None
    with replacing(target, ".mp4") as partial:
        try:
            for frame in frames:
                codec, size = cv2.VideoWriter.fourcc(*"mp4v"), frame.shape[1::-1]
                if not count and not writer.open(str(partial), codec, frame_rate, size):
                    raise InputError(f"{target}: this video cannot be written")
                writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
                count += 1
        except (Exception, KeyboardInterrupt) as error:
            if not count:
                raise
            interruption = error
        finally:
            writer.release()
        if _count_stored_frames(partial) != count:
            raise InputError(f"{target}: the video was not written completely; is the disk full?")
        with reading(target), partial.open("ab") as file:
            file.write(free_box(STAMP.encode()))
    if interruption:
        raise interruption


@contextmanager
def _capture(path: Path) -> Iterator[cv2.VideoCapture]:
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # quiet
    capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
    try:
        yield capture
    finally:
        capture.release()


def _count_stored_frames(path: Path) -> int:
    with _capture(path) as capture:
        capture.set(cv2.CAP_PROP_FORMAT, -1)  # read without decoding
        return sum(iter(capture.grab, False))
