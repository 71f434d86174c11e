"""The finished tasks of a long run, kept in a file of JSON lines so that the run can resume."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tfp_augbeta import __version__
from tfp_augbeta.errors import InputError, some
from tfp_augbeta.inference.settings import check_seed
from tfp_augbeta.storage.files import check_writable, replacing
from tfp_augbeta.workflows.fingerprint import fingerprint

_FORMAT = "tfp-augbeta progress"
_LONGEST_HEADER = 10_000  # A header is far shorter, so a wrong file is refused without being read.
_REMEDY = "Name another file, or delete this one to start again."


class Journal:
    """Holds each task's result under its key. Without a path it only remembers them.

    Parameters
    ----------
    seed
        If None, the file's own, or else a fresh one.
    inputs
        All else that the results depend on, under the names that a refusal gives them.
    """

    def __init__(self, path: str | os.PathLike[str] | None, seed: Any, inputs: Mapping[str, Any]):
        self.seed = check_seed(seed)
        self.results: dict[str, Any] = {}
        self._sources: dict[str, str] = {}
        self._path = None
        if path is None:
            return
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"resume is the path of a file, such as 'run.jsonl', not {path!r}.")
        check_writable(path)
        self._path = Path(path).expanduser().resolve()
        header = {"format": _FORMAT, "package version": __version__, "seed": self.seed}
        header |= {name: fingerprint(value) for name, value in inputs.items()}
        if self._path.exists() and self._path.stat().st_size:
            self._read(self._path, header, any_seed=seed is None)
        else:
            with replacing(self._path) as stream:
                stream.write(json.dumps(header).encode())

    def _read(self, path: Path, header: dict[str, Any], any_seed: bool) -> None:
        with path.open("rb") as stream:
            found = None
            with suppress(ValueError, RecursionError):
                found = json.loads(stream.readline(_LONGEST_HEADER))
            if not isinstance(found, dict) or found.get("format") != _FORMAT:
                raise InputError(f"'{path}' is not the progress of a run. Name another file.")
            if found.keys() != header.keys():
                raise InputError(f"'{path}' is from another kind of run. {_REMEDY}")
            if any_seed:
                self.seed = header["seed"] = check_seed(found["seed"])
            if changed := [name for name in header if found[name] != header[name]]:
                raise InputError(
                    f"'{path}' is from a run that differs in: {some(changed)}. {_REMEDY}"
                )
            for line in stream:
                # A kill can cut a line short, and its task is then done again.
                with suppress(ValueError, TypeError):
                    key, source, result = json.loads(line)
                    self.results[key], self._sources[key] = result, source

    def has(self, key: str, task_of: Callable[[str], Any]) -> bool:
        """Say whether the task is done. A result under this key for another task is refused."""
        if key in self.results and self._sources[key] != fingerprint(task_of(key)):
            raise InputError(f"'{self._path}' is from a run with other data for '{key}'. {_REMEDY}")
        return key in self.results

    def how_to_resume(self, keys: Sequence[str]) -> str:
        """Say how many of these tasks had finished when the run stopped, and how to resume."""
        done = f"{sum(key in self.results for key in keys):,} of {len(keys):,} had finished"
        if self._path:
            return f"{done}, and are kept in '{self._path}'. Run the same again to resume."
        return (
            f"{done}, and are not kept. For a run that can resume, give resume='run.jsonl' "
            "(--resume on the command line)."
        )

    def add(self, key: str, task_of: Callable[[str], Any], result: Any) -> None:
        self.results[key] = result
        if self._path:
            # The newline comes first, so that a line that was cut short spoils no other.
            line = "\n" + json.dumps([key, fingerprint(task_of(key)), result])
            with self._path.open("ab") as stream:
                stream.write(line.encode())
