"""A heat map of the positions at which a patch fools a classifier."""

import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from certify.art.attacks.patch import Layout, PatchAttack
from certify.art.classifier import Classifier, is_right
from certify.art.cnn import with_gradients
from certify.art.folders import Collection
from certify.art.pixels import read_images
from certify.art.sample import draw_sample
from certify.files import write_whole
from certify.overwriting import STAMP
from certify.progress import Progress


def draw_success_map(
    model: Classifier,
    collection: Collection,
    attack: PatchAttack,
    out: Path,
    limit: int,
    seed: int,
    progress: Progress,
) -> None:
    """For each position, plot the share of correctly classified images that a patch fools."""
    sample, layout = (
        draw_sample(collection, model.description.task, limit, seed),
        Layout(model.description.side),
    )
    images = read_images(sample.paths, model.description.framing)
    right = is_right(model, images, sample.labels)
    counts = attack.successes(
        with_gradients(model),
        images[right],
        sample.labels[right],
        np.random.default_rng(seed),
        progress,
    )
    percents = (100 * counts / max(int(right.sum()), 1)).numpy()
    figure = Figure(figsize=(4.2, 3.6), layout="constrained")
    axes = figure.subplots()
    centres = np.linspace(layout.patch / 2, layout.side - layout.patch / 2, len(counts))
    mesh = axes.pcolormesh(
        centres,
        centres,
        percents,
        cmap="magma_r",
        vmin=0,
        vmax=100,
        edgecolors="#ddd",
        linewidth=0.3,
    )
    axes.set(
        xlim=(0, layout.side), ylim=(layout.side, 0), aspect=1, xlabel="The patch's centre, px"
    )
    axes.set_title(
        f"{np.nanmean(percents):.0f}% on average, of {int(right.sum())} images", fontsize=10
    )
    figure.colorbar(mesh, label="Images fooled, %")
    content = io.BytesIO()
    figure.savefig(content, format=out.suffix[1:], dpi=90, metadata={"Description": STAMP})
    write_whole(out, content.getvalue())
