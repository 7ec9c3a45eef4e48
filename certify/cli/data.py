import json
from pathlib import Path
from typing import Annotated

from typer import Option

from certify.cli import options

_MISSING_SHOWN = 20


def data(
    data: options.Data,
    split: options.Split = None,
    images: options.Images = None,
    as_json: options.Json = False,
    draw: Annotated[
        Path | None, Option(help="Draw the labels on a few pictures, into this folder.")
    ] = None,
    count: Annotated[int, Option(min=1, help="How many pictures --draw makes.")] = 8,
) -> None:
    """Show what is read from a dataset."""
    from certify.data.formats import read_dataset
    from certify.report.terminal import say, show_table

    dataset = read_dataset(data, split, images)
    counts, samples = dataset.count(), dataset.samples
    classes = {name: counts[name] for name in dataset.classes}
    missing = [sample.name for sample in samples if sample.labels_missing]
    totals = {
        "images": len(samples),
        "objects": counts.total(),
        "ignored": sum(len(sample.labels) for sample in samples) - counts.total(),
        "background": sum(
            all(label.kind != "object" for label in sample.labels) for sample in samples
        ),
    }
    if draw:
        from certify.data.drawing import draw_labels

        draw_labels(dataset, draw, count)
        say(f"Pictures: {draw}", error=True)
    if as_json:
        about = {"format": dataset.format, "split": dataset.split, "notes": dataset.notes}
        print(
            json.dumps(about | totals | {"classes": classes, "missing_labels": missing}, indent=2)
        )
        return
    say(
        f"{dataset.source}: {dataset.format}"
        + (f", split {dataset.split}" if dataset.split else "")
    )
    for note in (*dataset.notes, ""):
        say(note)
    show_table("Read", ("", "count"), [*totals.items(), ("missing label files", len(missing))])
    show_table(
        "Objects by class", ("class", "objects"), sorted(classes.items(), key=lambda row: -row[1])
    )
    if missing:
        more = " and more; --json lists all" * (len(missing) > _MISSING_SHOWN)
        say(f"No label file, so taken as background: {', '.join(missing[:_MISSING_SHOWN])}{more}")
