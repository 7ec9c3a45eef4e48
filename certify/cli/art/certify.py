"""`certify art certify`."""

from typing import Annotated

from typer import Option

from certify.cli import options
from certify.cli.art import options as art


def certify(
    model: art.Model,
    data: art.Data,
    patch: Annotated[str, Option(help=art.PATCHES)],
    split: options.Split = None,
    masks: art.Masks = 6,
    limit: art.Limit = None,
    as_json: options.Json = False,
    seed: options.Seed = 0,
    device: options.Device = None,
) -> None:
    """Prove which images no patch can misclassify, with Minority Reports and PatchCleanser."""
    from certify.art.folders import VALIDATION, read_collection
    from certify.art.masking.certification import certify_sample
    from certify.art.masking.masked import read_patch
    from certify.art.model_file import load_model
    from certify.art.sample import draw_sample
    from certify.cli.progress import progress_bars
    from certify.report.terminal import say, show_table
    from certify.report.text import percent

    size, collection = read_patch(patch), read_collection(data, split, VALIDATION)
    classifier = load_model(model, device)
    sample = draw_sample(collection, classifier.description.task, limit, seed)
    with progress_bars() as bar:
        result = certify_sample(classifier, sample, size, masks, bar("images"))
    if as_json:
        print(result.model_dump_json(indent=1))
        return
    defences = (
        ("Minority Reports", "right or alerted", result.minority_reports),
        ("PatchCleanser", "right", result.patchcleanser),
    )
    show_table(
        f"Balanced accuracy on {sample.described} of {collection.folder}",
        ("defence", "clean", "certified", "promise"),
        [
            ("none", percent(result.plain_accuracy), "", ""),
            *(
                (name, percent(rates.clean_accuracy), percent(rates.certified_accuracy), promise)
                for name, promise, rates in defences
            ),
        ],
    )
    say(
        "This holds for one "
        f"{'square ' * result.patch.endswith('%')}patch of {result.patch} in the "
        f"decoded image, and for `certify art classify --defense` with that --patch and --masks "
        f"{masks}. It says nothing about the undefended model.",
        "dim",
    )
    with_margins = sum(each.has_margins for each in result.verdicts)
    if with_margins and classifier.description.trim_margins:
        say(
            f"Images with white margins: {with_margins}. The undefended model trims them. The "
            "defences use the whole image, because a patch could change what is trimmed. To "
            "certify a picture without its margins, crop the file first.",
            "dim",
        )
