"""Numbering the frames of a video, for formats whose labels give numbers and not file names."""

import re
from pathlib import Path

from certify.data.locate import USE_IMAGES, ImageFolder, tried
from certify.errors import InputError

_NUMBER = re.compile(r"(\d+)\.\w+$")


def frame_folder(folders: list[ImageFolder], label_file: Path) -> ImageFolder:
    """Return the first folder that has images, or raise InputError."""
    for folder in folders:
        if folder.names:
            return folder
    raise InputError(
        f"{label_file}: cannot find the frames; tried {tried(folders)}. They must be image "
        f"files, not a video. {USE_IMAGES}"
    )


def numbered_frames(folder: ImageFolder) -> dict[int, str]:
    """Return the images by the number that ends their name, or nothing unless each has its own."""
    found = {
        int(match[1]): folder.absolute(name)
        for name in folder.names
        if (match := _NUMBER.search(name))
    }
    return found if len(found) == len(folder.names) else {}


def missing_frame(label_file: Path, frame: int, folder: ImageFolder) -> InputError:
    """Make the error for a labelled frame that has no image."""
    return InputError(
        f"{label_file}: frame {frame} has labels, but no image in {folder.path} has that number; "
        f"the images there have names such as {folder.names[0]}. {USE_IMAGES}"
    )
