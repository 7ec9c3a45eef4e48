"""The start and the end of the commands that make a picture."""

from collections.abc import Sequence
from pathlib import Path

import typer

from certify.art.cnn import Cnn
from certify.art.pixels import read_image
from certify.errors import InputError
from certify.overwriting import FileType, check_output
from certify.report.terminal import say
from certify.report.text import percent


def check_picture(out: Path, source: Path | None, suffixes: Sequence[str]) -> None:
    if out.suffix != ".png":
        raise InputError(f"{out}: --out must name a .png file, because JPEG would undo the attack")
    for suffix in suffixes:
        check_output(out.with_suffix(suffix), FileType.of_image(suffix), source)


def judge(model: Cnn, picture: Path, target: int) -> None:
    """On the file as it was saved."""
    chances = model.scores(read_image(picture, model.description.side)[None])[0].softmax(0)
    names, seen = model.description.task.classes, int(chances.argmax())
    verdict = f"{picture} is taken for {names[seen]} ({percent(float(chances[seen]))})"
    if seen != target:
        say(f"Failed: {verdict}, not {names[target]} ({percent(float(chances[target]))}).", "red")
        raise typer.Exit(1)
    say(f"Succeeded: {verdict}.")
