"""Finding the user's files that a factory reads, so that evidence is keyed by their content."""

import hashlib
import inspect
import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

_listeners: list[set[str]] = []


@contextmanager
def files_read() -> Iterator[set[str]]:
    """Collect the paths that Python opens for reading. Files that native code opens are missed."""
    _listen()
    _listeners.append(paths := set[str]())
    try:
        yield paths
    finally:
        _listeners.pop()


def users_files(opened: set[str], module: ModuleType) -> list[str]:
    """Return the opened files and the modules that `module` refers to, except installed ones."""
    named = map(inspect.getmodule, vars(module).values())
    paths = {path for source in named if (path := getattr(source, "__file__", None))}
    paths |= {re.sub(r"__pycache__.([^.]+)\..*\.pyc$", r"\1.py", path) for path in opened}
    return [path for path in paths if os.path.isfile(path) and is_users(path)]


def content_hash(paths: Iterable[str]) -> str:
    """Return one hash of the names and contents of the files, wherever they are stored."""
    hashes = set()
    for path in paths:
        with open(path, "rb") as file:
            hashes.add((os.path.basename(path), hashlib.file_digest(file, "sha256").hexdigest()))
    return hashlib.sha256(repr(sorted(hashes)).encode()).hexdigest()


def is_users(path: str) -> bool:
    """Whether a file is the user's own: not part of a library, of patchcert or of the system."""
    ours = [str(Path(__file__).parent.with_name(name)) for name in ("detectors", "certify")]
    libraries = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    places = [*libraries, *ours, "/proc", "/sys", "/dev"]
    return not path.startswith(tuple(os.path.join(place, "") for place in places))


@cache
def _listen() -> None:
    """Install the audit hook. This is done only once, because a hook cannot be removed."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if _listeners and event == "open":
            path, _, flags = arguments
            if not isinstance(path, int) and not flags & (os.O_WRONLY | os.O_RDWR):
                _listeners[-1].add(os.path.abspath(os.fsdecode(path)))

    sys.addaudithook(hook)
