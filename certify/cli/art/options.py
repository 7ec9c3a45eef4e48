"""Arguments and options that several art commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

DEFAULT_BACKBONE = "timm:resnet18.a1_in1k"
BACKBONES = "The network: alexnet or timm:NAME. Add @FILE to start from your own weights."
PATCHES = (
    "The patch size in the original image: 2% (a square with that share of the area), "
    "5px or 4x8px (width first)."
)

Model = Annotated[Path, Argument(metavar="MODEL", help="The file that `certify art train` wrote.")]
Data = Annotated[
    Path, Argument(metavar="DATA", help="A folder with one subfolder per class, or per split.")
]
Limit = Annotated[int | None, Option(min=1, help="Use only N random images, balanced by class.")]
Recipe = Annotated[
    str | None,
    Option(help="A YAML training recipe, or the name of a built-in one such as resnet20-paper."),
]
Epochs = Annotated[int | None, Option(min=1, help="The number of epochs. Default: the recipe's.")]
Generations = Annotated[int, Option(min=1, help="The number of generations to evolve.")]
Population = Annotated[int, Option(min=2, help="The number of programs per generation.")]
TrimMargins = Annotated[
    bool,
    Option(
        "--trim-margins/--keep-margins",
        help="Whether the model removes white margins from every image before it resizes it.",
    ),
]
Masks = Annotated[int, Option(min=2, max=16, help="The number of mask positions per axis.")]
Png = Annotated[Path, Option(help="The PNG file to write.")]
