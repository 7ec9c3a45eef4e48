"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

Model = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="best.pt, model.onnx, torchvision:NAME[@WEIGHTS], hf:REPO or file.py:factory",
    ),
]
Data = Annotated[
    Path, Argument(metavar="DATA", help="A COCO JSON file, a YOLO data.yaml or a dataset's folder.")
]
Run = Annotated[Path, Argument(metavar="RUN", help="The folder that `certify run` wrote.")]
Split = Annotated[str | None, Option(help="The split to read. Default: the validation one.")]
TrainingSplit = Annotated[str | None, Option(help="The split to read. Default: the training one.")]
Images = Annotated[Path | None, Option(help="The picture folder, where it cannot be found.")]
Config = Annotated[
    str | None, Option(help="A YAML file, or a shipped config's name such as objectseeker.")
]
Guard = Annotated[Path | None, Option(help="A guard that `certify guard train` wrote.")]
Patch = Annotated[str | None, Option(help="1% (of the image), 10%object, 32px or 20x80px.")]
Classes = Annotated[list[str] | None, Option(help="Count only these classes' objects: car,person.")]
Limit = Annotated[int | None, Option(min=1, help="Take only the first N images by file name.")]
Precision = Annotated[Literal["fp32", "bf16", "fp16"], Option(help="What the network computes in.")]
Device = Annotated[
    str | None, Option(help="cpu, cuda or cuda:N. Default: CUDA where there is one.")
]
Seed = Annotated[int, Option(min=0, max=2**31, help="The same seed gives the same result.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
