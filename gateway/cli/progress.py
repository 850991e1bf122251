"""Progress on standard error: a bar on a terminal, and in a log a line for each thousand."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress


@contextmanager
def progress(verb: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Gives the function that adds to what is done."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    is_terminal, done = sys.stderr.isatty(), 0
    console = Console(stderr=True)
    with Progress(*columns, console=console, disable=not is_terminal, redirect_stdout=False) as bar:
        task = bar.add_task(verb, total=total)

        def advance(count: int) -> None:
            nonlocal done
            before, done = done, done + count
            bar.advance(task, count)
            if not is_terminal and done // 1000 > before // 1000:
                print(f"{verb} {done:,}" + (f" of {total:,}" if total else ""), file=sys.stderr)

        yield advance
