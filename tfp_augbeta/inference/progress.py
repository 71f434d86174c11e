"""Show a fit's progress on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

type Report = Callable[[str, int, int | None], None]


@contextmanager
def reporting(wanted: bool | None) -> Iterator[Report]:
    """Yield a `report(stage, done, total)`, which by default shows in terminals and notebooks."""
    terminal = bool(sys.stderr and sys.stderr.isatty())
    if terminal and wanted is not False:
        with _bar() as report:
            yield report
    elif wanted or (wanted is None and "ipykernel" in sys.modules):
        yield _lines()
    else:
        yield lambda stage, done, total: None


@contextmanager
def _bar() -> Iterator[Report]:
    from rich import console, progress

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    screen = console.Console(stderr=True)
    with progress.Progress(*columns, console=screen, transient=True, redirect_stdout=False) as bar:
        tasks: dict[str, progress.TaskID] = {}

        def report(stage: str, done: int, total: int | None) -> None:
            if stage not in tasks:
                while tasks:
                    bar.remove_task(tasks.popitem()[1])
                tasks[stage] = bar.add_task(stage, total=total)
            bar.update(tasks[stage], completed=done, total=total)

        yield report


def _lines() -> Report:
    """Report to a log or a notebook, with a line for each stage and each quarter of one."""
    last = None

    def report(stage: str, done: int, total: int | None) -> None:
        nonlocal last
        line = f"{stage}: {25 * (4 * done // total)}%" if total else stage
        if line != last:
            with suppress(OSError):  # A closed log is no reason to lose the fit.
                print(line, file=sys.stderr, flush=True)
        last = line

    return report
