"""The config file: the detector, the defence, the threat, and which objects are counted."""

import os
import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import BeforeValidator, Field, TypeAdapter, model_validator
from pydantic.json_schema import SkipJsonSchema

from certify.binding import Binding
from certify.data.selectors import SelectorText, parse_scope
from certify.defense.families import FAMILY_KEYS, DetectorTraits
from certify.defense.guard.recipe import Recipe
from certify.defense.settings import Defense
from certify.errors import InputError
from certify.files import read_yaml, reading
from certify.migrations import CONFIG, FORMAT_1_KEYS, Document, overlaid
from certify.proof.threat import Threat, parse_patch
from certify.settings import Settings
from detectors.settings import NO_SETTINGS, DetectorSettings


def _from_percent(value: Any) -> Any:
    if isinstance(value, str) and value.strip().endswith("%"):
        return float(value.strip("% ") + "e-2")  # exact, where dividing by 100 would round
    return value


def _as_selectors(value: Any) -> Any:
    """Accept a lone selector, and mend `[class=car,bus]`, which YAML splits at the comma."""
    if not isinstance(value, list):
        return [value] if isinstance(value, str) else value
    selectors: list[Any] = []
    for item in value:
        if selectors and isinstance(item, str) and not re.search("[=<>≤≥≠]", item):
            selectors[-1] = f"{selectors[-1]},{item}"
        else:
            selectors.append(item)
    return selectors


Scope = Annotated[list[SelectorText], BeforeValidator(_as_selectors)]
Rate = Annotated[float, Field(ge=0, le=1), BeforeValidator(_from_percent)]


def parse_rate(text: str, option: str) -> float:
    """Read `5%` or `0.05`."""
    with reading(option):
        rate: float = TypeAdapter(Rate).validate_python(text)
    return rate


class Config(Settings):
    """Every setting that a certificate depends on. The keys are described in docs/config.md.

    A config of an earlier format is upgraded as it is read, and keeps the meaning that it had.
    """

    format: int = CONFIG.current
    detector: DetectorSettings = NO_SETTINGS
    defense: Defense = Defense()
    threat: Threat = Threat()
    # From a class of the data to one of the model, or to None to ignore its objects.
    class_map: dict[str, str | None] = Field(default_factory=dict)
    scope: Scope = Field(default_factory=list)  # a counted object meets all of these
    tuned_on: str | None = None  # short hashes of the images that `certify tune` saw
    tuned_with_rescorer: bool = Field(default=False, exclude_if=lambda value: not value)
    guard_training: Recipe | None = Field(default=None, exclude=True)
    # Only deployment reads this. It is about the config, so it is no part of its hash or a report.
    certified_with: SkipJsonSchema[Binding | None] = Field(default=None, exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, given: Any) -> Any:
        return CONFIG.upgrade(_without_blanks(given)) if isinstance(given, Mapping) else given

    @model_validator(mode="after")
    def _can_be_proved(self) -> Self:
        if self.threat.min_iou and self.defense.tight_iou is None:
            raise ValueError("threat.min_iou needs defense.tight_iou, such as 0.85")
        return self

    def for_report(self, patch: str | None, only: Sequence[str] | None = None) -> "Config":
        """Return this config with `--patch` and `--only` applied, and only a report's keys."""
        with reading("--patch"):
            threat = self.threat.model_copy(
                update={"patch": str(parse_patch(self.threat.patch if patch is None else patch))}
            )
        scope = list(map(str, parse_scope(self.scope if only is None else only)))
        unused = {"guard_training": None, "certified_with": None}
        return self.model_copy(update={"threat": threat, "scope": scope, **unused})

    def check_rescorer(self, present: bool) -> None:
        """Raise `InputError` if the thresholds were tuned for a rescorer, and there is none."""
        if self.tuned_with_rescorer and not present:
            raise InputError(
                "the config's thresholds were tuned with a rescorer, and would admit other boxes "
                "without it. Give --rescorer to `certify run` and `detect`, or tune again without "
                "one. To use the thresholds anyway, delete the config's line tuned_with_rescorer"
            )

    def settled(self, detector: DetectorTraits) -> "Config":
        """Return this config with no setting left for the detector to decide."""
        return self.model_copy(update={"defense": self.defense.settled(detector)})

    def to_yaml(self) -> str:
        """Return the text of a config file that states every key."""
        keys = self.model_dump(exclude=None if self.tuned_on else {"tuned_on"})
        if self.certified_with:
            keys["certified_with"] = self.certified_with.model_dump()
        return yaml.safe_dump(keys, sort_keys=False, allow_unicode=True)

    def bound_to(self, binding: Binding | None) -> "Config":
        """Return this config for one deployment only, or with None for any."""
        return self.model_copy(update={"certified_with": binding})


ConfigSource = Config | Mapping[str, Any] | str | os.PathLike[str] | None


def load_config(source: ConfigSource, base: Config | None = None) -> Config:
    """Read a config.

    Args:
        source: A file, the name of a shipped config, a mapping or a `Config`. None changes nothing.
        base: Supplies the keys that `source` leaves out. Without it, they take their defaults.

    Returns:
        The config, in the current format.

    Raises:
        InputError: If the file cannot be read, or a key or a value is not valid.
    """
    if source is None or isinstance(source, Config):
        return source or base or Config()
    origin = "config" if isinstance(source, Mapping) else find_settings(source)
    with reading(origin):
        given = read_yaml(origin) or {} if isinstance(origin, Path) else source
        if base and isinstance(given, Mapping):
            # The shipped defaults cannot state the keys that depend on the detector.
            resets = origin == shipped_settings("certify.configs")["default"]
            kept = base.model_dump(exclude={"defense": FAMILY_KEYS} if resets else None)
            given = overlaid(kept, _changes(_without_blanks(given)))
        return Config.model_validate(given)


def _without_blanks(given: Document) -> Document:
    return {k: v for k, v in given.items() if v is not None or k not in Config.model_fields}


def _changes(given: Document) -> Document:
    """A stored config names a whole defence, so it also fixes the keys added after its release."""
    upgraded, defense = CONFIG.upgrade(given), given.get("defense")
    if isinstance(defense, Mapping) and defense.keys() >= FORMAT_1_KEYS["defense"].keys():
        given = {**given, "defense": upgraded["defense"]}
    return {**given, "format": CONFIG.current}


def shipped_settings(package: str) -> dict[str, Path]:
    """Return the YAML files that are installed in a package, by name."""
    entries = (Path(str(entry)) for entry in files(package).iterdir())
    return {path.stem: path for path in entries if path.suffix == ".yaml"}


def find_settings(source: str | os.PathLike[str], package: str = "certify.configs") -> Path:
    """Return the user's file, or else the shipped file of that name.

    Raises:
        InputError: If there is neither.
    """
    path = Path(source).expanduser()
    if path.is_file():
        return path
    shipped = shipped_settings(package)
    # A bare name only: a mistyped path to the user's own policy.yaml must not fall back to ours.
    if isinstance(source, str) and source in shipped:
        return shipped[source]
    raise InputError(
        f"{source}: no such file, and not one of the names {', '.join(sorted(shipped))}"
    )
