"""Matching the name of an image, as some other file spells it, to an image file."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from urllib.parse import unquote

from certify.data.folders import is_structural
from certify.data.images import is_image

# Label Studio puts this before the name of an uploaded or downloaded file.
_UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}(-|__)")
# It also removes these characters from the name of an upload.
_NOT_UPLOADED = re.compile(r"[^-\w.]")


def path_parts(written: str) -> list[str]:
    """Split a path from any operating system, or Label Studio's `/data/local-files/?d=PATH`."""
    path = written.strip().replace("\\", "/").replace("/?d=", "/")
    return [part for part in path.split("/") if part not in ("", ".")]


def without_suffix(name: str) -> str:
    """Remove the suffix of an image's name, if it has one."""
    return os.path.splitext(name)[0] if is_image(name.rpartition("/")[2]) else name


class NameIndex:
    """Images by their relative path, for names that are not spelt exactly as on disk.

    Case, Unicode form, the suffix, URL escapes, folders such as `images` and Label Studio's
    prefix do not matter, unless they tell two images apart.

    Args:
        names: The relative path of each image, with forward slashes.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._whole: dict[str, list[int]] = defaultdict(list)
        for index, name in enumerate(names):
            self._whole[_key(os.path.splitext(name)[0])].append(index)

    def find(self, stem: str, suffix: str = "") -> list[int]:
        """Return the indices of the images that fit best: none, one, or several if ambiguous.

        Args:
            stem: The image's path without its suffix. Leading folders may be left out.
            suffix: The image's suffix, if it is known.
        """
        found = self._with_key(_key(stem)) or self._before_label_studio(stem)
        if len(found) <= 1:
            return found
        last = stem.rpartition("/")[2]

        def likeness(index: int) -> tuple[bool, bool]:
            own_stem, own_suffix = os.path.splitext(self._names[index].rpartition("/")[2])
            return own_stem == last, own_suffix.lower() == suffix.lower()

        best = max(map(likeness, found))
        return [index for index in found if likeness(index) == best]

    def find_name(self, name: str) -> list[int]:
        """Like `find`, for a name that may or may not have its suffix."""
        stem = without_suffix(name)
        return self.find(stem, name[len(stem) :])

    def _with_key(self, key: str) -> list[int]:
        return self._whole.get(key) or self._endings.get(key, [])

    def _before_label_studio(self, stem: str) -> list[int]:
        """Find the original of a file that Label Studio renamed."""
        name = stem
        while prefix := _UPLOAD_PREFIX.match(name):
            if found := self._with_key(_key(name := name[prefix.end() :])):
                return found
        if "%5c" in name.lower():  # A Windows path is escaped whole, and becomes the file name.
            parts = path_parts(unquote(name))
            endings = (self._with_key(_key("/".join(parts[n:]))) for n in range(len(parts)))
            return next(filter(None, endings), [])
        return self._as_uploaded.get(_key(name), []) if name != stem else []

    @cached_property
    def _as_uploaded(self) -> dict[str, list[int]]:
        uploaded: dict[str, list[int]] = defaultdict(list)
        for key, indices in self._whole.items():
            uploaded[_NOT_UPLOADED.sub("", key.rpartition("/")[2])] += indices
        return uploaded

    @cached_property
    def _endings(self) -> dict[str, list[int]]:
        endings: dict[str, list[int]] = defaultdict(list)
        for key, indices in self._whole.items():
            while key := key.partition("/")[2]:
                endings[key] += indices
        return endings


def _key(stem: str) -> str:
    # macOS spells accents in file names differently from how editors spell them in text.
    key = unicodedata.normalize("NFC", unquote(stem)).casefold().replace(" ", "_")
    if "/" not in key:
        return key
    *folders, name = key.split("/")
    return "/".join([*(folder for folder in folders if not is_structural(folder)), name])
