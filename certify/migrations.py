"""Opening the files that earlier releases wrote.

Each kind of stored file has a `Format`. A new version of a format adds one step to it, which turns
a document of the previous version into one of the new version.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

Document = Mapping[str, Any]


@dataclass(frozen=True)
class Format:
    """The versions of one kind of file.

    Attributes:
        name: What messages call the file.
        steps: The first step upgrades format 1 to format 2, the second 2 to 3, and so on.
    """

    name: str
    steps: tuple[Callable[[Document], Document], ...]

    @property
    def current(self) -> int:
        """The version that this release writes."""
        return len(self.steps) + 1

    def version(self, stated: object) -> int:
        """Return the version that a file states, as a number.

        Raises:
            ValueError: If this release does not know that version.
        """
        if str(stated) not in map(str, range(1, self.current + 1)):
            raise ValueError(
                f"{self.name} format {str(stated)[:20]} is unknown; this release of patchcert "
                f"reads formats 1 to {self.current}"
            )
        return int(str(stated))

    def upgrade(self, document: Document) -> Document:
        """Return the document in the current version. One that states no version is current.

        Raises:
            ValueError: If this release does not know the document's version.
        """
        for step in self.steps[self.version(document.get("format", self.current)) - 1 :]:
            document = step(document)
        return {**document, "format": self.current}


def only_added_fields(document: Document) -> Document:
    """The step for a version that only adds fields, each with a default for older files."""
    return document


# Every key of a format-1 config, with the default that it had. Never change this table.
FORMAT_1_KEYS: Document = {
    "defense": {
        "views": "crop",
        "lines": 20,
        "depth": None,
        "base_threshold": 0.25,
        "inner_threshold": 0.6,
        "edge_threshold": 0.65,
        "rival_penalty": 0.0,
        "prune_threshold": 0.6,
        "match_class": True,
        "class_groups": {},
        "tight_iou": None,
        "tight_edge_threshold": 1.0,
    },
    "threat": {"patch": "1%", "patches": 1, "min_coverage": 0.0, "min_iou": 0.0},
    "class_map": {},
    "tuned_on": None,
}

# Every key added since, with the value that behaves as format 1 did, as `model_dump` gives it.
# Keys of an existing section go in a mapping, such as "defense": {"new_key": "old behaviour"}.
KEYS_ADDED_SINCE: Document = {
    "scope": [],
    "detector": {},
    "defense": {"fine_cuts": "never", "rescorer_weight": 0.5, "output_stage": "cluster"},
}


def overlaid(base: Document, changes: Document) -> dict[str, Any]:
    """Return a config with `changes` applied. Sections are merged key by key."""
    merged = {**base, **changes}
    for section in base.keys() & changes.keys() - {"class_map"}:
        if isinstance(base[section], Mapping) and isinstance(changes[section], Mapping):
            merged[section] = {**base[section], **changes[section]}
    return merged


def in_format_1_terms(config: Document) -> dict[str, Any]:
    """Return a full config without the newer keys that only restate what format 1 did.

    This form is hashed, so that adding a key does not change the hash of any stored config.
    """
    terms = {**config, "format": 1}
    for key, neutral in KEYS_ADDED_SINCE.items():
        if key in FORMAT_1_KEYS:
            terms[key] = dict(config[key])
            for name in (name for name in neutral if config[key][name] == neutral[name]):
                del terms[key][name]
        elif config[key] == neutral:
            del terms[key]
    return terms


def _pin_format_1_defaults(config: Document) -> Document:
    return overlaid(overlaid(FORMAT_1_KEYS, KEYS_ADDED_SINCE), config)


def _copy_settings_into_trials(attack: Document) -> Document:
    by_location = {
        location: {
            **campaign,
            "trials": [{**trial, "settings": campaign["settings"]} for trial in campaign["trials"]],
        }
        for location, campaign in attack["by_location"].items()
    }
    return {**attack, "by_location": by_location}


ATTACK = Format("attack", (_copy_settings_into_trials,))
CONFIG = Format("config", (_pin_format_1_defaults,))
EVIDENCE = Format("evidence", (only_added_fields,))
RERUN = Format("rerun", ())
