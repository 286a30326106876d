"""A progress bar that appears only where someone is waiting for it."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import Any

_DELAY_SECONDS = 1.0
_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left"


class Progress:
    """Counts work from any thread. The total may grow as a search goes on."""

    def __init__(self, bar: Any) -> None:
        self._bar, self._lock = bar, threading.Lock()

    def expect(self, amount: int) -> None:
        if self._bar is not None:
            self._bar.total += amount

    def add(self, amount: int) -> None:
        if self._bar is not None:
            with self._lock:
                self._bar.update(amount)


@contextlib.contextmanager
def progress_bar(title: str, show: bool | None) -> Iterator[Progress]:
    """With `show=None`, a bar on a terminal or in a notebook, once the work has taken a second."""
    if not (sys.stderr.isatty() or "ipykernel" in sys.modules if show is None else show):
        yield Progress(None)
        return
    from tqdm import tqdm

    delay = 0 if show else _DELAY_SECONDS
    with tqdm(desc=title, total=0, delay=delay, leave=False, miniters=0, bar_format=_FORMAT) as bar:
        yield Progress(bar)
