"""Progress bars that show the remaining time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from certify.report.text import printable

_SECONDS_BETWEEN_LOG_LINES = 30

Update = Callable[[int, int | None], None]  # done, total


@contextmanager
def progress_bars() -> Iterator[Callable[[str], Update]]:
    """Yield a function that starts a named bar. Work done before its first update is not timed."""
    console = Console(stderr=True)
    name = TextColumn("{task.description}", markup=False)
    columns = name, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), "left"
    with Progress(
        *columns,
        console=console,
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=600,
        disable=not console.is_terminal,
    ) as bars:
        logged = monotonic()

        def update(unit: str, done: int, total: int | None) -> None:
            nonlocal logged
            unit = printable(unit)
            if not bars.tasks or bars.tasks[0].description != unit:
                for finished in bars.task_ids:
                    bars.remove_task(finished)
                bars.add_task(unit, total=total, completed=done)
            (task,) = bars.tasks
            bars.update(task.id, completed=done, total=total)
            # A CI log cannot redraw a bar, so it gets a line from time to time.
            if not console.is_terminal and monotonic() - logged > _SECONDS_BETWEEN_LOG_LINES:
                logged = monotonic()
                left = (
                    f", {timedelta(seconds=task.time_remaining)} left"
                    if task.time_remaining
                    else ""
                )
                console.print(f"{done}/{total or '?'} {unit}{left}", highlight=False, markup=False)

        yield lambda unit: partial(update, unit)
