"""The steps shared by `certify art mimic` and `certify art vandalize`."""

from collections.abc import Sequence
from pathlib import Path

import typer

from certify.art.cnn import Cnn
from certify.errors import InputError
from certify.overwriting import FileType, check_output
from certify.report.terminal import say
from certify.report.text import percent


def check_image_output(out: Path, source: Path | None, suffixes: Sequence[str]) -> None:
    """Check that `out`, and the files next to it with these suffixes, may be written."""
    if out.suffix != ".png":
        raise InputError(f"{out}: --out must name a .png file, because JPEG would undo the attack")
    for suffix in suffixes:
        check_output(out.with_suffix(suffix), FileType.of_image(suffix), source)


def judge(model: Cnn, path: Path, target: int) -> None:
    """Classify the saved file and print the result. Exit with 1 unless it is the target class."""
    probabilities = model.scores(model.description.framing.read(path)[None])[0].softmax(0)
    names, seen = model.description.task.classes, int(probabilities.argmax())
    verdict = f"{path} is classified as {names[seen]} ({percent(float(probabilities[seen]))})"
    if seen != target:
        say(
            f"Failed: {verdict}, not {names[target]} ({percent(float(probabilities[target]))}).",
            "red",
        )
        raise typer.Exit(1)
    say(f"Succeeded: {verdict}.")
