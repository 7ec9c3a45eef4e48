"""Reading text files with clear errors, and writing files atomically."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from certify.errors import InputError, ModelError

MAX_YAML_BYTES = 2_000_000
MAX_YAML_VALUES = 200_000


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Turn an error from reading or parsing `path` into an InputError that names it."""
    try:
        yield
    except (InputError, ModelError):
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except (UnicodeDecodeError, yaml.reader.ReaderError) as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except RecursionError as error:
        raise InputError(f"{path}: nested too deeply") from error
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from error
    except (ValueError, OverflowError, SyntaxError, yaml.YAMLError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from error


def explain(error: ValidationError) -> str:
    """Describe the first validation error in one line, starting with its key."""
    first = error.errors()[0]
    cause = "unknown key" if first["type"] == "extra_forbidden" else first["msg"]
    cause = cause.removeprefix("Value error, ")
    if first["type"] == "model_type":
        cause = "expected keys and values"
    if first["type"] not in ("extra_forbidden", "value_error") and isinstance(first["input"], str):
        cause += f", not {first['input'][:40]!r}"
    key = ".".join(map(str, first["loc"]))
    return f"{key}: {cause}" if key else cause


def read_text(path: Path) -> str:
    """Read a UTF-8 file, with or without a byte order mark."""
    with reading(path):
        return path.read_text("utf-8-sig")


def read_json(path: Path) -> Any:
    """Read a JSON file."""
    with reading(path):
        return json.loads(path.read_bytes())


def read_yaml(path: Path) -> Any:
    """Read a YAML file, keeping every value as text. Blank values become None.

    This keeps a class named `no` or `010` as it was written.
    """
    with reading(path), path.open("rb") as file:
        if path.stat().st_size > MAX_YAML_BYTES:
            raise ValueError(f"larger than the limit of {MAX_YAML_BYTES:,} bytes")
        root = yaml.compose(file, yaml.BaseLoader)
        return None if root is None else _plain(root, iter(range(MAX_YAML_VALUES)))


def _plain(node: yaml.Node, budget: Iterator[int]) -> Any:
    if next(budget, None) is None:
        raise ValueError(f"expands to more than the limit of {MAX_YAML_VALUES:,} values")
    if isinstance(node, yaml.ScalarNode):
        return None if node.style is None and node.value in ("", "~", "null") else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, budget) for item in node.value]
    mapping = {}
    for key, value in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise ValueError(f"line {line}: a key must be plain text")
        if key.value in mapping:
            raise ValueError(f"line {line}: {key.value!r} is given twice")
        mapping[key.value] = _plain(value, budget)
    return mapping


def file_hash(path: Path) -> str:
    """Return the SHA-256 of a file, in hexadecimal."""
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def replacing(path: Path, suffix: str = "") -> Iterator[Path]:
    """Yield a temporary path to write, which replaces `path` if the block succeeds.

    A reader sees either the old file or the complete new one, even if this process is killed.
    Commands check `path` with `overwriting.check_output` first.
    """
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial{suffix}")
    try:
        with reading(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        with reading(path):
            partial.replace(path)
    finally:
        if partial.exists():
            partial.unlink()


def write_whole(path: Path, content: str | bytes) -> None:
    """Write a file atomically; see `replacing`."""
    with replacing(path) as partial, reading(path):
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
