"""Holding a run to a policy. Whatever cannot be judged raises an error, and never passes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from certify.data.formats import AnyPath
from certify.data.maite import Data, as_path
from certify.errors import InputError
from certify.evaluation.attack_model import broken_warning
from certify.evaluation.model import REPORT_FILE, ObjectResult, Report
from certify.evaluation.rerun_model import RERUN_FILE
from certify.evidence.store import EVIDENCE_FILE
from certify.proof.threat import LOCATIONS, Location
from certify.review.checks import Check, run_checks
from certify.review.comparable import check_accepted, check_comparable, counterparts
from certify.review.finished_run import folder_of, read_consistent, read_finished
from certify.review.policy import Policy, PolicySource, RequiredRerun, load_policy
from certify.review.population import Population
from certify.review.rerun_files import check_required, read_rerun_of
from certify.review.run_inputs import check_attributes, check_data, check_model, check_rerun_model
from detectors.loading import Model


@dataclass(frozen=True)
class Loss:
    """An object that the baseline certified at these locations, and the run does not."""

    item: ObjectResult
    locations: list[Location]

    def __str__(self) -> str:
        return f"Lost since the baseline: {self.item.described()}: {', '.join(self.locations)}"


@dataclass(frozen=True)
class GateResult:
    """The gate's verdict. It is true in an `if` or `assert` only when every check passed.

    Attributes:
        checks: One entry for each floor or limit in the policy.
        lost: The objects that lost a certificate since the baseline.
        notes: Facts that a reviewer should know, such as a class mapping.
        report: The report that was judged.
        policy: The policy that it was held to.
        rerun_file: The record of `verify --rerun all` that the floors were judged on, if any.
    """

    checks: list[Check]
    lost: list[Loss] = field(repr=False)
    notes: list[str]
    report: Report = field(repr=False)
    policy: Policy = field(repr=False)
    rerun_file: Path | None = None

    @property
    def passed(self) -> bool:
        """Whether every check passed."""
        return all(check.passed for check in self.checks)

    @property
    def verdict(self) -> str:
        """The verdict in one line, such as `FAIL: 1 of 4 checks failed`."""
        total, failed = len(self.checks), sum(not check.passed for check in self.checks)
        if failed:
            return f"FAIL: {failed} of {total} checks failed"
        return f"PASS: {total} of {total} checks passed"

    def sections(self) -> dict[str, list[Check]]:
        """Return the checks under headings: the policy's own, then each requirement's."""
        headings: dict[str | None, str] = {None: "All counted objects"}
        for requirement in self.policy.requirements:
            scope = ", ".join(requirement.only) or "all objects"
            headings[requirement.name] = f"{requirement.name} ({scope})"
        sections: dict[str, list[Check]] = {}
        for check in self.checks:
            sections.setdefault(headings[check.requirement], []).append(check)
        return sections

    def __bool__(self) -> bool:
        return self.passed


def gate(
    run: AnyPath,
    policy: PolicySource,
    *,
    baseline: AnyPath | None = None,
    rerun: AnyPath | None = None,
    model: Model | None = None,
    data: Data | None = None,
    split: str | None = None,
    images: AnyPath | None = None,
    metadata: AnyPath | None = None,
) -> GateResult:
    """Hold a finished run to a policy, as `certify gate` does. It writes no file.

    Args:
        run: The folder that `certify run` wrote, or its report.json.
        policy: A policy's YAML file, or a mapping with the same keys.
        baseline: An earlier run on the same data, or its report.json.
        rerun: A record of `verify --rerun all`. Only the certificates that hold in it then count.
            Default: rerun.json in the run's folder, if the policy has `require_rerun`.
        model: Require that the run, or else the rerun, is of this model, compared by content.
        data: Require that the run is of this dataset's images and labels, compared by content.
        split: The split of `data`. Default: the split that the run read.
        images: The image folder of `data`, if it is not found automatically.
        metadata: Also require that the run has the image attributes of this CSV file.

    Returns:
        The verdict and every check. A floor that is missed does not raise an error.

    Raises:
        InputError: The run cannot be judged; docs/gate.md lists the causes.
        ModelError: `model` cannot be loaded.
    """
    if data is None and (split or images or metadata):
        raise InputError("--split, --images and --metadata describe --data, so they need it too")
    rules, path = load_policy(policy), Path(run).expanduser()
    report, folder = read_finished(path), folder_of(path)
    if warning := broken_warning(folder, report):
        raise InputError(f"{path}: {warning}")
    notes = list(_caveats(report, folder, rules))
    check_accepted(report, rules)
    rerun_file = held = None
    if rerun or rules.require_rerun:
        rerun_file = Path(rerun).expanduser() if rerun else folder / RERUN_FILE
        held = read_rerun_of(rerun_file, report, _report_file(path))
        check_required(rerun_file, held, rules.require_rerun or RequiredRerun())
        notes.append(
            f"Only the certificates that hold with {held.described()} are counted. Its weights "
            f"are {(held.ran.weights or 'not hashed')[:12]}, and it ran on {held.date[:10]}. "
            "Precision, clean recall, false alerts and time are the run's own."
        )
    with as_path(data) as files:
        dataset = None
        if files is not None:
            dataset = check_data(folder, report, files, split, images)
            check_attributes(folder, dataset, metadata)
            part = f", split {dataset.split}" if dataset.split else ""
            notes.append(f"The run is of the given data{part}: every image and label matches.")
        if model is not None and held:
            check_rerun_model(folder, report, held, model, dataset)
            notes.append("The rerun is of the given model: the weights match.")
        elif model is not None:
            check_model(folder, report, model, dataset)
            notes.append("The run is of the given model: the weights match.")
    if unchecked := [
        name for name, given in (("--model", model), ("--data", data)) if given is None
    ]:
        notes.append(
            f"Not checked: that the run is of your current files (give {' and '.join(unchecked)})."
        )
    earlier = None if baseline is None else _read_baseline(Path(baseline).expanduser(), path)
    if earlier:
        check_comparable(report, earlier)
        origin = earlier.provenance
        notes.append(
            f"Baseline: {origin.model}, weights {origin.hashes.weights[:12]}, {origin.date}."
        )
        if earlier == report:
            notes.append("The baseline is a copy of this run, so it cannot show a drop.")
    judged = held.applied_to(report) if held else report
    checks = run_checks(judged, folder, rules, earlier)
    notes += _left_out(report, folder, rules)
    lost = _losses(judged, earlier) if earlier else []
    return GateResult(checks, lost, notes, report, rules, rerun_file)


def _report_file(run: Path) -> Path:
    return run / REPORT_FILE if run.is_dir() else run


def _caveats(report: Report, folder: Path, policy: Policy) -> Iterator[str]:
    if not (folder / EVIDENCE_FILE).exists():
        if not policy.allow_unverified:
            raise InputError(
                f"{folder}: there is no {EVIDENCE_FILE} to check the report against; "
                "to trust the report alone, the policy needs allow_unverified: true"
            )
        yield "The run has no evidence, so its report is taken on trust."
    for name, target in report.data.remapped.items():
        yield f"Class mapping: a {target!r} box counts as detecting an object labelled {name!r}."
    if missing := report.data.missing_labels:
        yield f"Images without a label file, counted as background: {missing}."
    yield from report.data.overlaps


def _left_out(report: Report, folder: Path, policy: Policy) -> Iterator[str]:
    """A requirement on an attribute says nothing about the objects whose labels lack it."""
    for requirement in policy.requirements:
        lacking = report.data.lacking | Population(report, folder, requirement.only).lacking()
        for key, count in lacking.items():
            yield f"{requirement.name}: objects with no {key} are not counted; there are {count}."


def _read_baseline(baseline: Path, run: Path) -> Report:
    earlier = read_consistent(baseline)
    if _report_file(run).samefile(_report_file(baseline)):
        raise InputError(f"{baseline}: the baseline is the run itself; give an earlier run")
    return earlier


def _losses(report: Report, baseline: Report) -> list[Loss]:
    losses = []
    for item, was in zip(report.objects, counterparts(report.objects, baseline), strict=True):
        if locations := [at for at in LOCATIONS if was[at] and not item[at]]:
            losses.append(Loss(item, locations))
    return losses
