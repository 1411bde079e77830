"""Turns SIGTERM and Ctrl-C into a request to save and stop."""

import contextlib
import signal
import threading
from collections.abc import Iterator


class Interrupted(KeyboardInterrupt):
    """Training was asked to stop, and has saved its state."""


class StopRequest:
    def __init__(self) -> None:
        self.made = False
        self._unsaved_stages = 0

    @contextlib.contextmanager
    def deferred(self) -> Iterator[None]:
        """Inside, there is state to save, so a signal only sets `made`. Outside, it stops the run at once."""
        self._unsaved_stages += 1
        try:
            yield
        finally:
            self._unsaved_stages -= 1

    @contextlib.contextmanager
    def listening(self) -> Iterator["StopRequest"]:
        in_main_thread = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
        earlier = {number: signal.signal(number, self._handle) for number in numbers}
        try:
            yield self
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def _handle(self, number: int, frame: object) -> None:
        if not self._unsaved_stages or (self.made and number == signal.SIGINT):
            raise KeyboardInterrupt("stopped. The same command continues.")
        self.made = True
