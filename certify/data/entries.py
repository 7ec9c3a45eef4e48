"""What a format's reader hands over. `samples.py` checks it against the images."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from certify.data.dataset import Attributes, Label
from certify.data.locate import ImageFinder


@dataclass(slots=True)
class Entry:
    """One image's labels, as the label file states them.

    Attributes:
        image: The absolute path of the image. Until `with_images` finds it, its name as written.
        labels: The labels, or None if the image has not been labelled.
        label_file: The file to name in messages.
        stated_size: The width and height that the labels state, or zeros.
        in_fractions: Whether boxes are fractions of the image's size, and not pixels.
        attributes: The attributes of the image.
        clip: The video that the image is a frame of.
        frame: The number of that frame.
        left_out: The kind of each shape that encloses no area, such as "point".
    """

    image: str
    labels: list[Label] | None
    label_file: Path
    stated_size: tuple[float, float] = (0, 0)
    in_fractions: bool = False
    attributes: Attributes = field(default_factory=dict)
    clip: str | None = None
    frame: int | None = None
    left_out: Sequence[str] = ()


@dataclass(frozen=True)
class Listing:
    """One split, as a reader found it.

    Attributes:
        entries: One entry per image.
        declared: The classes that the format declares. Those of the objects are added to them.
            If there are none, the classes are the names of all labels, ignored ones too.
        notes: Sentences for the user about what the reader chose or left out.
    """

    entries: list[Entry]
    declared: Sequence[str] = ()
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Source:
    """A dataset whose format was recognised.

    Attributes:
        format: The name of the format.
        path: The file or folder.
        splits: A function that reads each split, by name. The name "" stands for the whole set.
    """

    format: str
    path: Path
    splits: Mapping[str, Callable[[ImageFinder], Listing]]


def with_images(
    entries: list[Entry], finder: ImageFinder, hints: Iterable[Path] = ()
) -> list[Entry]:
    """Replace the image names of one label file's entries with the paths of those images."""
    if entries:
        found = finder.find([entry.image for entry in entries], entries[0].label_file, hints)
        for entry, image in zip(entries, found, strict=True):
            entry.image = image
    return entries


def counted_notes(counts: Counter[str]) -> list[str]:
    """Turn counts by description into notes, leaving out the zeros."""
    return [f"{what}: {count}." for what, count in counts.items() if count]
