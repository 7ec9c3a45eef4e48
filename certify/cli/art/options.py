"""Arguments and options that several art commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

DEFAULT_BACKBONE = "timm:resnet18.a1_in1k"
BACKBONES = "alexnet or timm:NAME, with @FILE for your own weights."
PATCHES = "2% (a square of that area), 5px or 4x8px (width first), on the original image."

Model = Annotated[Path, Argument(metavar="MODEL", help="The file that `certify art train` wrote.")]
Data = Annotated[
    Path, Argument(metavar="DATA", help="A folder of class folders, or of splits that hold them.")
]
Limit = Annotated[int | None, Option(min=1, help="Sample N images, evenly across the classes.")]
Recipe = Annotated[
    str | None, Option(help="A YAML recipe, or a shipped one's name such as resnet20-paper.")
]
Epochs = Annotated[int | None, Option(min=1, help="Default: the recipe's.")]
Generations = Annotated[int, Option(min=1)]
Population = Annotated[int, Option(min=2)]
Masks = Annotated[int, Option(min=2, max=16, help="Mask positions along each axis.")]
Picture = Annotated[Path, Option(help="The PNG file to write.")]
