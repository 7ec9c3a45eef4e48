"""Two runs on the same data, object by object."""

from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from certify.data.attributes import folded
from certify.data.formats import AnyPath
from certify.errors import InputError
from certify.evaluation.attack_model import broken_warning
from certify.evaluation.intervals import paired_interval
from certify.evaluation.model import ByLocation, Report
from certify.evaluation.rates import share
from certify.evaluation.sampling import independent_samples
from certify.garbage import collector_paused
from certify.proof.threat import LOCATIONS
from certify.review.comparable import counterparts, data_difference
from certify.review.compare_output import write_comparison
from certify.review.comparison import Change, ChangedObject, ComparedRun, Comparison
from certify.review.finished_run import folder_of, read_finished
from detectors.boxes import Ints


@collector_paused()
def compare(
    a: AnyPath, b: AnyPath, *, by: Sequence[str] = (), out: AnyPath | None = None
) -> Comparison:
    """Compare two runs on the same data, such as two models or two configs.

    Args:
        a: The first run's folder, or its report.json.
        b: The second run's. Every difference is B minus A.
        by: Attributes to compare value by value, besides class, height and the runs' own `by`.
        out: A folder to write compare.json and compare.html to. Default: write nothing.

    Returns:
        The objects gained and lost, and the difference in certified recall with its interval.

    Raises:
        InputError: A run cannot be read, the runs do not count the same objects, a key of `by`
            does not exist, or `out` may not be written.
    """
    paths = Path(a).expanduser(), Path(b).expanduser()
    first, second = reports = read_finished(paths[0]), read_finished(paths[1])
    if difference := data_difference(first, second):
        raise InputError(f"{a} and {b} cannot be compared: they have {difference}")
    paired = _Paired(first, second)
    keys = ["class", "height", *first.by_attribute, *second.by_attribute]
    comparison = Comparison(
        **dict(paired.changes(np.arange(len(second.objects)))),
        a=_described(paths[0], first),
        b=_described(paths[1], second),
        differences=_differences(first, second),
        warnings=list(_warnings(paths, reports)),
        resampled="clips" if first.data.clips or second.data.clips else "images",
        samples=len(set(paired.samples.tolist())),
        by_attribute=dict(map(paired.sliced, [*keys, *([by] if isinstance(by, str) else by)])),
        objects=list(paired.changed_objects()),
    )
    if out is not None:
        write_comparison(Path(out).expanduser(), comparison, paths, reports)
    return comparison


class _Paired:
    """The verdicts of both runs, with one row for each object of B."""

    def __init__(self, a: Report, b: Report) -> None:
        self._b = b
        a = a.model_copy(update={"objects": counterparts(b.objects, a)})
        # An attribute may come from the metadata of only one run.
        self._tables = a.object_table(), b.object_table()
        verdicts = [
            np.array([[item[at] for at in LOCATIONS] for item in objects], float)  # None is NaN
            for objects in (a.objects, b.objects)
        ]
        self._in_both = ~np.isnan(verdicts[0] + verdicts[1])
        self._in_a, self._in_b = (self._in_both & (side == 1) for side in verdicts)
        clips = ([image.clip for image in side.images] for side in (a, b))
        groups = independent_samples([image.sha256 for image in b.images], *clips)
        row = {image.name: row for row, image in enumerate(b.images)}
        self.samples: Ints = groups[[row[item.image] for item in b.objects]]

    def changes(self, rows: Ints) -> ByLocation[Change]:
        return ByLocation[Change].of(self._change(rows, column) for column in range(len(LOCATIONS)))

    def sliced(self, written: str) -> tuple[str, dict[str, ByLocation[Change]]]:
        of_a, of_b = self._tables
        only_in_a = set(map(folded, of_a.keys)) - set(map(folded, of_b.keys))
        table = of_a if folded(written) in only_in_a else of_b
        groups = table.groups(key := table.key(written))
        if key == "class":
            groups = dict(sorted(groups.items(), key=lambda group: -len(group[1])))
        return key, {value: self.changes(rows) for value, rows in groups.items()}

    def changed_objects(self) -> Iterator[ChangedObject]:
        gained, lost = self._in_b & ~self._in_a, self._in_a & ~self._in_b
        for row in np.flatnonzero((gained | lost).any(axis=1)).tolist():
            item = self._b.objects[row]
            yield ChangedObject(
                image=item.image,
                name=item.name,
                box=item.box,
                gained=list(compress(LOCATIONS, gained[row])),
                lost=list(compress(LOCATIONS, lost[row])),
            )

    def _change(self, rows: Ints, column: int) -> Change:
        rows = rows[self._in_both[rows, column]]
        in_a, in_b = self._in_a[rows, column], self._in_b[rows, column]
        steps = in_b.astype(np.int64) - in_a
        return Change(
            total=len(rows),
            a=in_a.sum(),
            b=in_b.sum(),
            gained=(steps > 0).sum(),
            lost=(steps < 0).sum(),
            difference=share(steps.sum(), len(rows)),
            interval=paired_interval(in_a, in_b, self.samples[rows]),
        )


def _described(path: Path, report: Report) -> ComparedRun:
    return ComparedRun(
        run=path.resolve().name,
        model=report.provenance.model,
        weights=report.provenance.hashes.weights,
        claim=report.claim.statement,
        defended=report.defended,
        seconds_per_frame=report.seconds_per_frame,
    )


def _settings(report: Report) -> dict[str, Any]:
    origin = report.provenance
    settings = {
        "model": origin.model,
        "weights": origin.hashes.weights[:12],
        "runtime": origin.runtime,
        "device": origin.device,
        "precision": origin.precision,
        "guard": report.guard and report.guard.sha256[:12],
        "rescorer": origin.rescorer and origin.rescorer.sha256[:12],
        "class mapping": report.data.remapped,
    }
    for section, keys in report.config.model_dump(
        exclude={"format", "tuned_on", "class_map"}
    ).items():
        settings |= (
            {f"{section}.{key}": value for key, value in keys.items()}
            if isinstance(keys, dict)
            else {section: keys}
        )
    return settings


def _differences(a: Report, b: Report) -> dict[str, tuple[str, str]]:
    first, second = _settings(a), _settings(b)
    pairs = {key: (first.get(key), second.get(key)) for key in first | second}
    return {key: (str(one), str(other)) for key, (one, other) in pairs.items() if one != other}


def _warnings(paths: Sequence[Path], reports: Sequence[Report]) -> Iterator[str]:
    def claim(report: Report) -> object:
        config = report.config
        return (
            config.threat,
            config.defense.match_class,
            config.defense.class_groups,
            report.data.remapped,
        )

    if claim(reports[0]) != claim(reports[1]):
        yield "The runs make different claims: their threat or their class matching differs."
    for name, path, report in zip("AB", paths, reports, strict=True):
        for warning in filter(
            None, [broken_warning(folder_of(path), report), *report.data.overlaps]
        ):
            yield f"{name}: {warning}"
