"""Attribute names and values, in one form whatever file they came from."""

import math
import re
import sys
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from certify.data.dataset import NO_ATTRIBUTES, Attributes, Value

SIZE_KEYS = ("height", "width", "area")
BUILT_IN_KEYS = ("class", *SIZE_KEYS, "clip")
TRACKS_WITHOUT_CLIPS = (
    "The objects have track ids, but the labels do not say which video each image is from. "
    "Give a clip column with --metadata, or the frames count as independent."
)
# With a leading zero or very many digits, it is an identifier and stays text.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")
_FLAGS = {"true": True, "false": False}


def attributes_of(pairs: Iterable[tuple[str, object]], owner: str = "object") -> Attributes:
    """Keep the pairs that have a name and a plain value.

    Args:
        pairs: Names and values as the file has them.
        owner: "object" or "image". It is put before a name that is a built-in selector key,
            so that an image's `height` column becomes `image_height`.
    """
    kept = {
        _stored_name(name, owner): value
        for name, written in pairs
        if name and (value := as_value(written)) is not None
    }
    return kept or NO_ATTRIBUTES


@lru_cache(maxsize=4096)
def shared_attributes(*pairs: tuple[str, str | float | None]) -> Attributes:
    """Like `attributes_of`, but objects with the same attributes share them, to save memory."""
    return attributes_of(pairs)


def with_track(attributes: Attributes, clip: str | None) -> Attributes:
    """Add `track`, which unlike `track_id` does not repeat from one clip to the next."""
    if (key := attributes.get("track_id")) is None:
        return attributes
    return attributes | {"track": key if clip is None else sys.intern(f"{clip}/{as_text(key)}")}


def as_value(written: object) -> Value | None:
    """Return a number, a flag or text, or None for a blank or nested value."""
    if isinstance(written, str):
        return _parsed(written)
    if isinstance(written, float):
        if not math.isfinite(written):
            return None
        return int(written) if written.is_integer() and abs(written) < 1e15 else written
    return written if isinstance(written, int) else None


def as_text(value: Value) -> str:
    """Spell a value as selectors and tables do."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def valid_text(text: str) -> str:
    """Strip `text`, and raise ValueError for half a surrogate pair, which no report could hold."""
    return sys.intern(text.strip().encode().decode())


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """Remove the case and the separators of a name, so that `Time of day` equals `timeofday`."""
    return re.sub(r"[\s_/-]", "", unicodedata.normalize("NFKC", name).casefold())


def listed(names: Iterable[object], most: int = 12) -> str:
    """Quote the first few names for a message, and count the rest."""
    quoted = [repr(name) for name in names]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more


@lru_cache(maxsize=4096)
def _parsed(written: str) -> Value | None:
    text = unicodedata.normalize("NFC", valid_text(written))
    if _PLAIN_NUMBER.fullmatch(text):
        return as_value(float(text))
    return _FLAGS.get(text.lower(), text) if text else None


@lru_cache(maxsize=4096)
def _stored_name(written: str, owner: str) -> str:
    name = valid_text(" ".join(written.split()))
    return f"{owner}_{name}" if folded(name) in BUILT_IN_KEYS else name
