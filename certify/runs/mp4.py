"""The little of the MP4 format (ISO 14496-12) that OpenCV does not expose.

The file is a tree of boxes. Each has a 4-byte length, a 4-byte type and its content.
"""

import mmap
from collections.abc import Iterator
from pathlib import Path

from certify.files import reading


def free_box(content: bytes) -> bytes:
    """Return a box that can be appended to a file, and that players skip."""
    return (8 + len(content)).to_bytes(4) + b"free" + content


def video_seconds(path: Path) -> float:
    """Return how long the first video track plays after any trimming, or 0 if it is not stated."""
    with (
        reading(path),
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        movie = next(_boxes(content, b"moov"), b"")
    # A header's first byte is its version. Version 1 has 64-bit times, which moves later fields.
    for header in _boxes(movie, b"mvhd"):
        ticks_per_second = int.from_bytes(header[20:24] if header[:1] == b"\1" else header[12:16])
        for track in (box for trak in _boxes(movie, b"trak") for box in _boxes(trak, b"tkhd")):
            if ticks_per_second and any(track[-8:]):  # a width and a height, which audio lacks
                ticks = int.from_bytes(track[28:36] if track[:1] == b"\1" else track[20:24])
                return ticks / ticks_per_second
    return 0


def _boxes(content: bytes | mmap.mmap, kind: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(content):
        length, header = int.from_bytes(content[start : start + 4]), 8
        if length == 1:  # a 64-bit length follows the type
            length, header = int.from_bytes(content[start + 8 : start + 16]), 16
        length = length or len(content) - start
        if content[start + 4 : start + 8] == kind:
            yield content[start + header : start + length]
        start += length
