"""Runs small sweeps side by side, so that the cores have work while the next one is prepared."""

import collections
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

from scalefx.sweeps.driver import Sweep
from scalefx.sweeps.grid import Grid

_AT_ONCE = 3


class Overlap:
    """Hands over each grid in the order added, in the calling thread. An error ends every sweep."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_AT_ONCE)
        self._pending: collections.deque[tuple[Sweep, Future[Grid], Callable[[Grid], None]]]
        self._pending = collections.deque()

    def __enter__(self) -> Self:
        return self

    def add(self, sweep: Sweep, receive: Callable[[Grid], None]) -> None:
        if sweep.is_small:
            self._pending.append((sweep, self._pool.submit(sweep.run, False), receive))
            self._wait_until(_AT_ONCE)
        else:
            self._wait_until(0)
            receive(sweep.run(False))

    def __exit__(self, failure: type[BaseException] | None, *details: Any) -> None:
        try:
            if failure is None:
                self._wait_until(0)
        finally:
            for sweep, _, _ in self._pending:
                sweep.interrupt()
            self._pool.shutdown(cancel_futures=True)

    def _wait_until(self, unfinished: int) -> None:
        while len(self._pending) > unfinished:
            _, future, receive = self._pending[0]
            receive(future.result())
            self._pending.popleft()
