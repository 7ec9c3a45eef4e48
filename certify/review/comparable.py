"""Whether a report answers the question that a policy or a baseline asks."""

from collections.abc import Iterator, Sequence

from certify.errors import InputError
from certify.evaluation.model import Box, ObjectResult, Report
from certify.proof.threat import parse_patch
from certify.review.comparison import ChangedObject
from certify.review.policy import Policy, RequiredThreat


def object_patch_sizes(
    report: Report, objects: Sequence[ObjectResult], patch: str
) -> list[tuple[int, int]]:
    """Return the width and height in pixels that `patch` has for each of these objects."""
    parsed = parse_patch(patch)
    sizes = {image.name: (image.width, image.height) for image in report.images}
    return [parsed.size(sizes[item.image], item.box) for item in objects]


def check_accepted(report: Report, policy: Policy) -> None:
    """Raise `InputError` for a run that is easier than the policy allows."""
    data = report.data
    for key, applies, cause in (
        ("allow_limit", data.limit is not None, f"the run was made with --limit {data.limit}"),
        (
            "allow_unlabelled",
            data.missing_labels,
            f"{data.missing_labels} of the run's images have no label file",
        ),
        ("allow_tuned_on_test", data.overlaps, " ".join(data.overlaps).rstrip(".")),
    ):
        if applies and not getattr(policy, key):
            raise InputError(f"{cause}; to accept that, the policy needs {key}: true")
    copies = len({image.sha256 for image in report.images}) < data.images
    if report.format == 1 and copies and policy.bound == "lower":
        raise InputError(
            "the report's intervals count identical images as independent; "
            "`bound: lower` needs the run's evidence, or a new run"
        )
    _check_covers(report, policy.threat, "the policy")


def _check_covers(report: Report, required: RequiredThreat, asker: str) -> None:
    if shortfall := next(_shortfalls(report, required), None):
        raise InputError(f"the run's threat is weaker than {asker}'s: {shortfall}")


def _shortfalls(report: Report, required: RequiredThreat) -> Iterator[str]:
    threat, defense = report.config.threat, report.config.defense
    for key, has, needs in (
        ("patches", threat.patches, required.patches),
        ("min_coverage", max(threat.min_coverage, threat.min_iou), required.min_coverage),
        ("min_iou", threat.min_iou, required.min_iou),
    ):
        if has < needs:
            yield f"{key} {has:g}, not {needs:g}"
    if required.match_class or required.class_groups:
        if not defense.match_class:
            yield "it does not match classes"
        for group, names in defense.class_groups.items():
            if not any(set(names) <= set(wider) for wider in required.class_groups.values()):
                yield f"it does not tell apart the classes of the group {group!r}"
    if required.patch != threat.patch:
        sizes = zip(
            object_patch_sizes(report, report.objects, threat.patch),
            object_patch_sizes(report, report.objects, required.patch),
            strict=True,
        )
        for (width, height), (wanted_width, wanted_height) in sizes:
            if width < wanted_width or height < wanted_height:
                yield (
                    f"a patch of {width}x{height} pixels, not {wanted_width}x{wanted_height} "
                    f"(threat.patch: {required.patch})"
                )


def data_difference(first: Report, second: Report) -> str | None:
    """Say how the objects that two runs count differ. Return None if they are the same."""
    one, other = first.provenance.hashes, second.provenance.hashes
    if one.images != other.images:
        return "other images"
    if one.labels != other.labels:
        return "other labels or image names"
    if sorted(map(_identity, first.objects)) != sorted(map(_identity, second.objects)):
        return "other counted classes or another scope; `certify report` can change those"
    return None


def counterparts(
    objects: Sequence[ObjectResult | ChangedObject], other: Report
) -> list[ObjectResult]:
    """Return the same objects as another run on the same data has them."""
    by_identity = {_identity(item): item for item in other.objects}
    return [by_identity[_identity(item)] for item in objects]


def _identity(item: ObjectResult | ChangedObject) -> tuple[str, str, Box]:
    return item.image, item.name, item.box


def check_comparable(report: Report, baseline: Report) -> None:
    """Raise `InputError` unless the run counts the baseline's objects, and is no easier."""
    if difference := data_difference(report, baseline):
        raise InputError(f"the baseline and the run have {difference}")
    if report.data.remapped != baseline.data.remapped:
        raise InputError(
            f"the run's class mapping ({_mapping(report)}) is not the baseline's "
            f"({_mapping(baseline)}), so their figures cannot be compared"
        )
    was = baseline.config
    threat = RequiredThreat(
        **was.threat.model_dump(),
        match_class=was.defense.match_class,
        class_groups=was.defense.class_groups,
    )
    _check_covers(report, threat, "the baseline")


def _mapping(report: Report) -> str:
    pairs = report.data.remapped.items()
    return ", ".join(f"{name} -> {target}" for name, target in pairs) or "none"
