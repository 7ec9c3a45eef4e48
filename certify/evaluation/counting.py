"""Which labelled objects a report counts, given the class map, `--classes` and the scope."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from certify.config import Config
from certify.data.classes import ClassMatch, match_classes
from certify.data.dataset import Label, Sample
from certify.data.scope import ObjectTable, classes_in, restrict
from certify.data.selectors import parse_scope
from certify.evidence.record import RunRecord
from detectors.boxes import Flags, Ints


@dataclass(frozen=True)
class Counted:
    """The labels as they are evaluated. The scope never changes what the defence does.

    Attributes:
        samples: The images, with everything that is out of scope marked as ignored.
        match: The model's label for each class, and the classes that are counted.
        image_in_scope: Whether each image satisfies the selectors that describe images.
    """

    samples: list[Sample]
    match: ClassMatch
    image_in_scope: Flags

    @staticmethod
    def of(record: RunRecord, config: Config, classes: Sequence[str] | None) -> "Counted":
        """Apply a config's class map and scope, and `--classes`, to a run's labels.

        Raises:
            InputError: If a class, an attribute or a value does not exist, or no object is left.
        """
        scope, labelled = parse_scope(config.scope), record.dataset
        dataset = restrict(labelled, scope)
        match = match_classes(dataset, record.names, config.class_map, classes)
        if not scope:
            return Counted(dataset.samples, match, np.ones(len(dataset.samples), bool))
        in_scope = ObjectTable.of(labelled).select_images(scope)
        samples = [
            sample if kept else _ignored(sample)
            for sample, kept in zip(dataset.samples, in_scope, strict=True)
        ]
        # As with `--classes`, boxes of the other classes count neither for nor against precision.
        counted = match.counted & classes_in(scope, dataset.classes)
        return Counted(samples, replace(match, counted=counted), in_scope)

    @cached_property
    def objects(self) -> list[Label]:
        """The counted objects of all images, in order."""
        return [label for labels in self._by_image for label in labels]

    @cached_property
    def per_image(self) -> Ints:
        """The number of counted objects in each image."""
        return np.array(list(map(len, self._by_image)), np.int64)

    @cached_property
    def image(self) -> Ints:
        """The index of each counted object's image."""
        return np.repeat(np.arange(len(self.samples)), self.per_image)

    def groups(self, keys: Sequence[str]) -> dict[str, dict[str, Ints]]:
        """Return, for each key given to `--by`, the rows of the objects that have each value.

        Raises:
            InputError: If a key does not exist.
        """
        table = ObjectTable(self.objects, self.samples, self.image)
        groups = {key: table.groups(key) for key in map(table.key, keys)}
        if "track" in groups:
            groups["track"] = self._split_by_clip(groups["track"])
        return groups

    def _split_by_clip(self, tracks: dict[str, Ints]) -> dict[str, Ints]:
        """Where the clips come from a metadata file, one track id can occur in several."""
        split: dict[tuple[str, str], list[int]] = {}
        for track, rows in tracks.items():
            for row in rows.tolist():
                split.setdefault((self.samples[self.image[row]].clip or "", track), []).append(row)
        if len(split) == len(tracks):
            return tracks
        in_order = sorted(split, key=lambda pair: pair[0])
        return {"/".join(filter(None, pair)): np.array(split[pair]) for pair in in_order}

    @cached_property
    def _by_image(self) -> list[list[Label]]:
        return [list(filter(self.match.counts, sample.labels)) for sample in self.samples]


def _ignored(sample: Sample) -> Sample:
    """A false box in a daytime image must not count against the precision at night."""
    return replace(sample, labels=[Label(None, (0, 0, sample.width, sample.height), "region")])
