"""The one rule for output files: never replace an input, or a file that patchcert did not write.

A command calls `check_output` for each file that it will write, before its slow work starts.
patchcert recognises its own files by their content. So this also works for a file that was moved,
or restored from a CI cache.
"""

import os
import re
from enum import Enum
from pathlib import Path

from certify.errors import InputError
from certify.files import reading

# Stored as a comment or as metadata in every file that has nothing else to be recognised by.
STAMP = "Written by patchcert"

_HEAD_BYTES, _TAIL_BYTES = 1_000_000, 200
_PAGE_END = r".*<!-- patchcert checksum [0-9a-f]{64} -->\s*\Z"


class FileType(Enum):
    """The types of file that patchcert writes. Each value is a pattern that their content matches.

    Files from earlier releases must keep matching, so add to a pattern and never narrow it.
    """

    EVIDENCE = r"SQLite format 3\0.*CREATE TABLE passes"
    REPORT_JSON = r'\{.*"not_claimed":'
    HTML = rf"{_PAGE_END}|<!doctype html>.{{0,600}}(<!-- {STAMP} -->|<title>Patch certification: )"
    MARKDOWN = rf"{_PAGE_END}|## Patch certification\n"
    CSV = r"[^\n]*,far,close,over,anywhere,"
    CERTIFIED_CONFIG = r"# The certificates hold only with"
    TUNED_CONFIG = r"format: \d.*\ntuned_on: "
    RERUN = r'\{\s*"format": ?\d+,\s*"report_sha256":'
    RERUN_CONFIG = r"# Only the certificates that hold in "
    SUMS = r"[0-9a-f]{64}  evidence\.sqlite\r?\n.*  certified\.yaml\r?\n"
    JUNIT = r'<\?xml[^>]*>\s*<testsuites[^>]*>\s*<testsuite [^>]*name="certify gate"'
    # A safetensors file starts with 8 bytes of length, then a JSON header.
    GUARD = r'.{8}\{"__metadata__":\{"patchcert\.guard"'
    RESCORER = r'.{8}\{"__metadata__":\{"patchcert\.rescorer"'
    CLASSIFIER = r'.{8}\{"__metadata__":\{"patchcert\.classifier"'
    IMAGE = rf"(\x89PNG|\xff\xd8|GIF8).{{0,1000}}{STAMP}"
    SVG = (
        rf"<(\?xml|svg)(.{{0,1000}}{STAMP}"
        r"|.*<!-- (Certified recall, %|Epsilon, of 255|Images fooled, %) -->)"
    )
    VIDEO = rf".{{4}}ftyp.*{STAMP}\Z"
    DETECTIONS = r'\[(\]\Z|\{"image_id": \d+, "file_name": [^\n]{0,2000}"recovered": )'
    DETECTED_IMAGES = r'\{"info": \{[^{}]*\}, "images": \[\{"id": 1, [^\n]{0,2000}"alert": '
    DEMO_LABELS = r'\{"images": \[\{"id": "bus\.jpg", "file_name": "bus\.jpg"\}'
    SAVED_LABELS = rf'\{{"info": \{{"description": "{STAMP}"\}}, "images": '
    VECTORS = r'\{"patchcert_vectors": '
    COMPARISON_JSON = r'\{\s*"far": \{\s*"total": .*"gained": '
    GATE_PAGE = r"<!doctype html>.{0,600}<title>Release gate: "
    STUDY_TABLE = r"CNN on [^\n]*: balanced accuracy in %, at epsilon"
    STUDY_JSON = r'\{\s*"format": \d+,\s*"epsilons": '

    @staticmethod
    def of_image(suffix: str) -> "FileType":
        """Return the type of a vector or raster image, from its file's suffix."""
        return FileType.SVG if suffix == ".svg" else FileType.IMAGE

    def matches(self, path: Path) -> bool:
        """Whether `path` is a file of this type that patchcert wrote."""
        if not path.is_file():
            return False
        with reading(path), path.open("rb") as file:
            content = file.read(_HEAD_BYTES)
            file.seek(max(len(content), path.stat().st_size - _TAIL_BYTES))
            content += file.read()
        return re.match(self.value.encode(), content, re.DOTALL) is not None


def check_output(path: Path, file_type: FileType, *inputs: object) -> None:
    """Check that a command may write `path`.

    It may if the file is missing, is empty, or is an earlier output of the same type.

    Args:
        path: The file that the command will write.
        file_type: What it will write there.
        inputs: What the command reads. Values that do not name a file are ignored.

    Raises:
        InputError: Writing would replace an input or a file that patchcert did not write, or the
            folder is not writable.
    """
    folder = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{path}: cannot be written, because {folder} is not a writable folder")
    if not os.path.lexists(path):
        return
    if not path.is_file():
        raise InputError(f"{path}: this is a folder or a special file; give a file name to write")
    if any(_same_file(path, source) for source in inputs):
        raise InputError(
            f"{path}: the command would overwrite its own input; choose another output"
        )
    if path.stat().st_size and not file_type.matches(path):
        raise InputError(
            f"{path}: the command would overwrite this file, which is not an earlier output of "
            "its own; choose another output, or move or delete the file"
        )


def check_outside(out: Path, data: Path) -> None:
    """Refuse an output inside a dataset's folder, where it would become part of the data."""
    if out.resolve().is_relative_to(data.resolve()):
        raise InputError(f"{out}: this is inside the dataset, which is never written to")


def _same_file(path: Path, source: object) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    source = os.path.expanduser(source)
    return os.path.exists(source) and path.samefile(source)
