"""The `certified_with` section of a certified config: what its certificates are about."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence

from pydantic import Field

from certify.settings import Settings
from detectors.protocol import Identity, is_cpu

_FACTORY_FILES_KEY = "factory's files"


class Binding(Settings):
    """One deployment of the defence. Files are named by the SHA-256 of their content.

    Attributes:
        weights: The detector's weights. None for a Python object that has nothing to hash.
        factory_files: The other files that a factory reads.
        fully_hashed: False if the detector has code or weights that those hashes do not cover.
        class_names: The detector's class names, in order. A report of format 1 lacks this hash.
        preprocessing: The detector's input size and other settings.
        precision: The number format in which the detector computes.
        guard: The guard, if there is one.
        rescorer: The rescorer, if there is one.
        config: The rest of the config.
        runtime: What runs the detector. It is recorded, but another one is not refused.
        device: The CPU or GPU. It is recorded, but another one is not refused.
    """

    weights: str | None
    factory_files: str | None = Field(default=None, exclude_if=lambda value: value is None)
    fully_hashed: bool
    class_names: str | None
    preprocessing: str
    precision: str
    guard: str | None
    rescorer: str | None
    config: str
    runtime: str
    device: str

    @staticmethod
    def of(
        identity: Identity,
        names: Sequence[str],
        guard: str | None,
        rescorer: str | None,
        config: str,
    ) -> "Binding":
        """Describe a deployment, given its detector's identity and the other parts' hashes."""
        return Binding(
            weights=identity.weights or None,
            factory_files=factory_files(identity.libraries),
            fully_hashed=identity.complete,
            class_names=names_hash(names),
            preprocessing=identity.preprocessing,
            precision=identity.precision,
            guard=guard,
            rescorer=rescorer,
            config=config,
            runtime=identity.runtime,
            device=identity.device,
        )

    @property
    def machine(self) -> str:
        """The runtime and the device, in words."""
        return f"{self.runtime} on {self.device}"

    @property
    def on_cpu(self) -> bool:
        """Whether the detector is known to run on a CPU."""
        return is_cpu(self.runtime, self.device)

    def mismatches(self, given: "Binding") -> Iterator[str]:
        """Yield each way in which the `given` networks are not these ones, in words."""
        if given.weights != self.weights:
            yield "the weights differ"
        elif given.factory_files != self.factory_files:
            yield "a file that the factory reads differs"
        elif given.fully_hashed != self.fully_hashed:
            yield "only one of them has custom layers or hooks"
        if given.class_names != self.class_names:
            yield "the class names differ"
        if given.preprocessing != self.preprocessing:
            yield f"its settings are '{given.preprocessing}', not '{self.preprocessing}'"
        if given.precision != self.precision:
            yield f"its precision is {given.precision}, not {self.precision}"
        for part, wanted, found in (
            ("guard", self.guard, given.guard),
            ("rescorer", self.rescorer, given.rescorer),
        ):
            if wanted and not found:
                yield f"the {part} is missing"
            elif found and not wanted:
                yield f"it was certified without a {part}"
            elif found != wanted:
                yield f"the {part} differs"


def names_hash(names: Sequence[str]) -> str:
    """Return the SHA-256 of a detector's class names."""
    return hashlib.sha256(json.dumps(list(names)).encode()).hexdigest()


def factory_files(versions: Mapping[str, str]) -> str | None:
    """Return the hash of the files that a factory read, from a detector's list of versions."""
    return versions.get(_FACTORY_FILES_KEY)
