"""Arguments and options that several commands share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

Model = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="The detector: an Ultralytics model (best.pt or an export), "
        "torchvision:NAME[@WEIGHTS], hf:REPO or file.py:factory.",
    ),
]
Data = Annotated[
    Path,
    Argument(
        metavar="DATA", help="The labelled dataset: a COCO JSON file, a YOLO data.yaml or a folder."
    ),
]
Run = Annotated[Path, Argument(metavar="RUN", help="The folder that `certify run` wrote.")]
Split = Annotated[
    str | None, Option(help="The dataset split to read. Default: the validation split.")
]
TrainingSplit = Annotated[
    str | None, Option(help="The dataset split to read. Default: the training split.")
]
Images = Annotated[Path | None, Option(help="The image folder, if it is not found automatically.")]
Config = Annotated[
    str | None,
    Option(help="A YAML config file, or the name of a built-in config such as objectseeker."),
]
Guard = Annotated[
    Path | None, Option(help="An objectness guard: the file that `certify guard train` wrote.")
]
Rescorer = Annotated[
    Path | None, Option(help="A rescorer: the file that `certify rescorer train` wrote.")
]
MovedGuard = Annotated[Path | None, Option(help="The run's guard, if it has moved.")]
MovedModel = Annotated[str | None, Option(help="The run's model, if it has moved.")]
MovedRescorer = Annotated[Path | None, Option(help="The run's rescorer, if it has moved.")]
Patch = Annotated[
    str | None,
    Option(
        help="The patch size: 1% (of the image area), 10%object (of each object's area), "
        "32px or 20x80px."
    ),
]
Classes = Annotated[
    list[str] | None, Option(help="Count only objects of these classes, for example car,person.")
]
Only = Annotated[
    list[str] | None,
    Option(
        metavar="SELECTOR",
        help='Count only objects that satisfy this, such as "height>=100px" or timeofday=night. '
        "Repeat it to require several. It replaces the config's scope.",
    ),
]
By = Annotated[
    list[str] | None,
    Option(
        metavar="KEY",
        help="Add a table with the figures for each value of this attribute. Can be repeated.",
    ),
]
Metadata = Annotated[
    Path | None,
    Option(
        metavar="FILE.csv",
        help="Your own attributes of the images: a CSV file with a file_name column. A clip column "
        "groups frames that are not independent.",
    ),
]
Limit = Annotated[
    int | None, Option(min=1, help="Use only the first N images, sorted by file name.")
]
WithImages = Annotated[
    bool | None,
    Option(
        "--with-images/--no-images",
        help="Whether the HTML report shows images from the dataset. The choice is remembered "
        "for the run's folder. Default for a new folder: with images.",
    ),
]
Precision = Annotated[
    Literal["fp32", "bf16", "fp16"], Option(help="The floating-point format of the network.")
]
CertifiedPrecision = Annotated[
    Literal["fp32", "bf16", "fp16"] | None,
    Option(help="The floating-point format of the network. Default: as certified, or else fp32."),
]
Device = Annotated[
    str | None, Option(help="cpu, cuda, cuda:N or N. Default: CUDA if it is available.")
]
Seed = Annotated[
    int, Option(min=0, max=2**31, help="The random seed. The same seed gives the same result.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def _run_options(
    model: Model,
    data: Data,
    split: Split = None,
    images: Images = None,
    config: Config = None,
    rescorer: Rescorer = None,
    patch: Patch = None,
    classes: Classes = None,
    only: Only = None,
    metadata: Metadata = None,
    limit: Limit = None,
    precision: Precision = "fp32",
    device: Device = None,
) -> None:
    """The parameters that `run` and `tune` share, named like the keywords of the Python API."""


def with_run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the parameters of `_run_options` to a command, which receives them as `**keywords`."""
    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for function in (_run_options, command)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind is not parameter.VAR_KEYWORD
    ]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return command
