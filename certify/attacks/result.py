"""What `certify.attack` returns."""

from dataclasses import dataclass, field

from certify.evaluation.attack_model import Attack, Campaigns
from certify.evaluation.model import Report


@dataclass(frozen=True)
class AttackResult:
    """All attacks so far on a run's claim. It is true in an `if` or `assert` only when `passed`.

    Attributes:
        attacked: How many objects were attacked.
        plain_hidden: How many of them a patch hid from the undefended detector.
        defended_hidden: How many a patch hid from the defended detector.
        certified_broken: How many were hidden although they are certified. Any is a fault.
        warning: Set if this attack, or an earlier one on the same weights, broke a certificate.
        stored: The content of `attack.json`.
        report: The run's report. A trial's `object` is an index into its `objects`.
    """

    attacked: int
    plain_hidden: int
    defended_hidden: int
    certified_broken: int
    warning: str | None
    stored: Attack = field(repr=False)
    report: Report = field(repr=False)

    @staticmethod
    def of(stored: Attack, report: Report, warning: str | None) -> "AttackResult":
        """Take the counts from the stored results."""
        hidden = stored.plain_hidden, stored.defended_hidden, stored.certified_broken
        return AttackResult(stored.attacked, *hidden, warning, stored, report.warned(warning))

    @property
    def by_location(self) -> Campaigns:
        """The trials at each patch location that was attacked."""
        return self.stored.by_location

    @property
    def passed(self) -> bool:
        """Whether no attack has broken a certificate."""
        return self.warning is None

    def __bool__(self) -> bool:
        return self.passed
