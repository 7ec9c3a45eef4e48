"""`certify art classify`."""

import json
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from certify.cli import options
from certify.cli.art import options as art


def classify(
    model: art.Model,
    images: Annotated[list[Path], Argument(metavar="IMAGES", help="Image files or folders.")],
    defense: Annotated[
        Literal["minority-reports", "patchcleanser"] | None,
        Option(help="Classify with this defence. It needs --patch."),
    ] = None,
    patch: Annotated[str | None, Option(help=art.PATCHES)] = None,
    masks: art.Masks = 6,
    as_json: options.Json = False,
    device: options.Device = None,
) -> None:
    """Print the predicted class of each image."""
    from certify.art.answers import Prediction, defended_answers, find_images, plain_answers
    from certify.art.masking.masked import read_patch
    from certify.art.model_file import load_model
    from certify.errors import InputError
    from certify.files import file_hash
    from certify.report.terminal import say

    if (defense is None) != (patch is None):
        raise InputError("--defense and --patch go together")
    paths, classifier = find_images(images), load_model(model, device)
    if defense and patch is not None:
        answers = defended_answers(classifier, paths, defense, read_patch(patch), masks)
    else:
        answers = plain_answers(classifier, paths)
    names, pairs = classifier.description.task.classes, zip(paths, answers, strict=True)
    if as_json:
        rows = [
            Prediction(
                image=str(path),
                sha256=file_hash(path),
                label=names[label],
                alert=alert,
                model=classifier.identity,
            ).model_dump(by_alias=True)
            for path, (label, alert) in pairs
        ]
        print(json.dumps(rows, indent=1))
        return
    for path, (label, alert) in pairs:
        say(f"{path}: {names[label]}" + " (ALERT)" * alert)
