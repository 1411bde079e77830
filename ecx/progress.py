"""Progress on standard error: a bar on a terminal, and plain lines anywhere."""

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, because a live bar swaps the stream so as to print above itself.
        print(
            ("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), file=sys.stderr
        )


def show_progress(shown: bool = True) -> None:
    """Sends ecx's log to standard error, unless the program has given it a handler of its own."""
    log = logging.getLogger("ecx")
    if not log.handlers:
        log.addHandler(_ToStandardError())
        log.setLevel(logging.INFO if shown else logging.ERROR)
        log.propagate = False


@contextlib.contextmanager
def progress_bar(description: str, total: float, shown: bool = True) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the amount done."""
    if not shown or not sys.stderr.isatty() or not logging.getLogger("ecx").isEnabledFor(logging.INFO):
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(
        console=Console(stderr=True), transient=True, redirect_stdout=False, refresh_per_second=4
    ) as bars:
        task = bars.add_task(description, total=total)
        yield lambda done: bars.update(task, completed=done)
