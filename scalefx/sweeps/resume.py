"""The folder in which a sweep stores its work as it goes.

Every file is written atomically and named after the call and the runs that it holds, so callers
who share a folder can only replace a file with an equivalent one.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from scalefx.base import archive
from scalefx.sweeps.fingerprint import CONSTANTS, digest


class Folder:
    """Claims a folder for the call with these digests, or refuses one that another call holds."""

    def __init__(self, path: str | os.PathLike[str], digests: dict[str, str]) -> None:
        # File names leave out the constants, which a folder need not have recorded.
        named = {part: value for part, value in digests.items() if part != CONSTANTS}
        self._path, self._call = Path(path).expanduser(), digest(named)[:16]
        self._path.mkdir(parents=True, exist_ok=True)
        claim = self._claim = self._path / f"{self._call}.call"
        self._refuse_others(claim, digests)
        if not claim.exists():
            archive.write(claim, digests)
            try:
                self._refuse_others(claim, digests)  # one may have claimed it meanwhile
            except ValueError:
                claim.unlink(missing_ok=True)
                raise

    def release_if_unused(self) -> None:
        kept = (path.suffix in (".running", ".finished") for path in self._path.rglob("*"))
        if not any(kept):
            self._claim.unlink(missing_ok=True)

    def finished(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The runs and scores of each finished job."""
        return filter(None, map(_read, self._path.glob(f"{self._call}-*.finished")))

    def snapshot(self, runs: np.ndarray) -> dict[str, Any] | None:
        """The latest state of an unfinished job, if any."""
        return _read(self._file(runs, "running"))

    def store_snapshot(self, runs: np.ndarray, snapshot: dict[str, Any]) -> None:
        archive.write(self._file(runs, "running"), snapshot)

    def store_finished(self, runs: np.ndarray, scores: np.ndarray) -> None:
        archive.write(self._file(runs, "finished"), (runs, scores))
        self._file(runs, "running").unlink(missing_ok=True)

    def _file(self, runs: np.ndarray, kind: str) -> Path:
        return self._path / f"{self._call}-{digest(runs)[:16]}.{kind}"

    def _refuse_others(self, claim: Path, digests: dict[str, str]) -> None:
        for other in self._path.glob("*.call"):
            theirs = _read(other) or {}
            if other == claim and theirs.get(CONSTANTS) in (None, digests.get(CONSTANTS)):
                continue
            changed = next((part for part in digests if theirs.get(part) != digests[part]), "kind")
            raise ValueError(
                f"resume={str(self._path)!r} holds the work of a call with a different {changed}. "
                "Repeat that call, choose another folder, or delete this one to start again."
            )


def claim(path: Any, digests: dict[str, str]) -> Folder | None:
    """The folder at `path`, if any."""
    if path is not None and not isinstance(path, str | os.PathLike):
        raise ValueError(f'resume must name a folder, such as "runs/first", got {path!r}.')
    return None if path is None else Folder(path, digests)


@contextlib.contextmanager
def released_if_refused(folder: Folder | None) -> Iterator[None]:
    """A call that is refused leaves its folder free for the corrected one."""
    try:
        yield
    except ValueError:
        if folder:
            folder.release_if_unused()
        raise


def _read(path: Path) -> Any:
    """A file's contents; None if it is missing or damaged, since its work can be done again."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        return archive.read(path)
    return None
