"""The `certify data` command."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from certify.cli import options

if TYPE_CHECKING:
    from certify.data.summary import Summary

_MOST_SHOWN = 20


def data(
    data: options.Data,
    split: options.Split = None,
    images: options.Images = None,
    metadata: options.Metadata = None,
    as_json: options.Json = False,
    draw: Annotated[
        Path | None, Option(help="Draw the labels on a few images, and save them in this folder.")
    ] = None,
    count: Annotated[int, Option(min=1, help="The number of images that --draw saves.")] = 8,
) -> None:
    """Show what is read from a dataset."""
    from certify.data.formats import read_dataset
    from certify.data.metadata import with_metadata
    from certify.data.summary import Summary
    from certify.report.terminal import say

    dataset = read_dataset(data, split, images)
    if metadata:
        dataset = with_metadata(dataset, metadata)
    if draw:
        from certify.data.drawing import draw_labels

        draw_labels(dataset, draw, count)
        say(f"Images with their labels: {draw}", error=True)
    if as_json:
        print(json.dumps(asdict(Summary.of(dataset)), indent=2))
    else:
        _show(dataset.source, Summary.of(dataset))


def _show(source: str, summary: "Summary") -> None:
    from certify.data.attributes import listed
    from certify.report.terminal import say, show_table

    say(f"{source}: {summary.format}" + (f", split {summary.split}" if summary.split else ""))
    for note in (*summary.notes, ""):
        say(note)
    totals = [
        ("images", summary.images),
        ("objects", summary.objects),
        ("ignored", summary.ignored),
        ("background", summary.background),
        ("missing label files", len(summary.missing_labels)),
        ("clips", len(summary.clips)),
    ]
    show_table("Read", ("", "count"), totals)
    by_count = sorted(summary.classes.items(), key=lambda row: -row[1])
    show_table("Objects by class", ("class", "objects"), [row for row in by_count if row[1]])
    if empty := [name for name, count in by_count if not count]:
        say(f"Classes without objects: {listed(empty, _MOST_SHOWN)}")
    if summary.attributes:
        rows = [(key, about.objects, about.values) for key, about in summary.attributes.items()]
        show_table("Attributes, for --only and --by", ("attribute", "objects", "values"), rows)
    if summary.clips:
        say(f"Clips: {listed(summary.clips, _MOST_SHOWN)}")
    if summary.missing_labels:
        names = listed(summary.missing_labels, _MOST_SHOWN)
        say(f"These images have no label file, so they are taken as background: {names}")
