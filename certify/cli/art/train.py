"""`certify art train`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option, Typer

from certify.cli import options
from certify.cli.art import options as art

app = Typer(no_args_is_help=True, help="Train a classifier. Repeat a command to resume it.")

Out = Annotated[Path, Option(help="The file to write, such as model.safetensors.")]
Positive = Annotated[
    str | None, Option(help="Separate this class from the rest. Default: separate all classes.")
]
PatchTraining = Annotated[
    Literal["occlusion", "fixed", "random", "random-moves", "full-moves"] | None,
    Option(help="Change half of each batch: occlude it, or attack it with this kind of patch."),
]


@app.command()
def brain(
    data: art.Data,
    out: Out,
    positive: Positive = None,
    split: options.TrainingSplit = None,
    generations: art.Generations = 10,
    population: art.Population = 30,
    trim_margins: art.TrimMargins = True,
    seed: options.Seed = 0,
) -> None:
    """Evolve a Brain Programming classifier, and print its program."""
    from certify.art.brain.evolution import train_brain
    from certify.art.folders import TRAINING, read_collection
    from certify.cli.progress import progress_bars
    from certify.report.terminal import say
    from certify.report.text import percent

    collection = read_collection(data, split, TRAINING)
    with progress_bars() as stages:
        model = train_brain(
            collection,
            positive,
            out,
            generations=generations,
            population=population,
            trim_margins=trim_margins,
            seed=seed,
            stages=stages,
        )
    for line in model.description.program.formulas():
        say(line)
    say(
        f"Fitness: {percent(model.description.fitness)}. This is the best of many tries, so it is "
        "probably too optimistic. "
        "Measure the model with `certify art evaluate`."
    )
    say(f"Model: {out}")


def _network_command(kind: str, summary: str, default_backbone: str) -> None:
    @app.command(kind, help=summary)
    def command(
        data: art.Data,
        out: Out,
        positive: Positive = None,
        split: options.TrainingSplit = None,
        backbone: Annotated[
            str, Option(help=art.BACKBONES, hidden=kind != "cnn")
        ] = default_backbone,
        config: art.Recipe = None,
        epochs: art.Epochs = None,
        side: Annotated[
            int | None, Option(help="The input size in pixels. Images are stretched to a square.")
        ] = None,
        patch_training: PatchTraining = None,
        trim_margins: art.TrimMargins = kind == "cnn",
        seed: options.Seed = 0,
        device: options.Device = None,
    ) -> None:
        from certify.art.folders import TRAINING, read_collection
        from certify.art.recipe import load_recipe
        from certify.cli.progress import progress_bars
        from certify.report.terminal import say

        recipe = load_recipe(kind, config, epochs=epochs, side=side, patch_training=patch_training)
        collection = read_collection(data, split, TRAINING)
        from certify.art.training import train_cnn

        say(f"Training on {collection.folder}.")
        with progress_bars() as stages:
            train_cnn(
                collection,
                positive,
                backbone,
                recipe,
                out,
                trim_margins=trim_margins,
                seed=seed,
                device=device,
                stages=stages,
            )
        say(f"Model: {out}")


_network_command("cnn", "Fine-tune a pretrained network.", art.DEFAULT_BACKBONE)
_network_command("resnet20", "Train a ResNet-20 from scratch, on small images.", "resnet20")
