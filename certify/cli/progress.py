"""A progress bar with the time left."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

_SECONDS_BETWEEN_LOG_LINES = 30


@contextmanager
def progress_bar(unit: str) -> Iterator[Callable[[int, int | None], None]]:
    """The first report is where the work starts from; it does not count towards the speed."""
    console = Console(stderr=True)
    columns = unit, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), "left"
    with Progress(
        *columns,
        console=console,
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=600,
        disable=not console.is_terminal,
    ) as bar:
        logged = monotonic()

        def update(done: int, total: int | None) -> None:
            nonlocal logged
            if not bar.tasks:
                bar.add_task(unit, total=total, completed=done)
            task = bar.tasks[0]
            bar.update(task.id, completed=done, total=total)
            # A CI log cannot redraw a bar, and must not fall silent for an hour.
            if not console.is_terminal and monotonic() - logged > _SECONDS_BETWEEN_LOG_LINES:
                logged = monotonic()
                left = (
                    f", {timedelta(seconds=task.time_remaining)} left"
                    if task.time_remaining
                    else ""
                )
                console.print(f"{done}/{total or '?'} {unit}{left}", highlight=False)

        yield update
