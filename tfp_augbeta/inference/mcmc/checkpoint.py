"""Save and resume a NUTS run, in an SQLite database of JSON documents and NPY arrays.

A save is one transaction, which replaces the sampler's state and adds only the new draws. Nothing
here imports TensorFlow.
"""

import hashlib
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from copy import replace
from dataclasses import astuple
from pathlib import Path
from typing import Any

from tfp_augbeta import __version__
from tfp_augbeta.errors import InputError
from tfp_augbeta.inference.settings import Settings
from tfp_augbeta.joint.layout import Capacity
from tfp_augbeta.spec.dataset import Dataset
from tfp_augbeta.spec.records import Specification
from tfp_augbeta.storage import container
from tfp_augbeta.storage.files import check_writable

_APPLICATION = int.from_bytes(b"AugB")
_SETTINGS = ("chains", "draws", "warmup", "thin", "seed", "device", "dtype", "batched")
_TABLE = (
    "CREATE TABLE IF NOT EXISTS members "
    "(document TEXT, name TEXT, content BLOB, PRIMARY KEY (document, name))"
)


class Checkpoint:
    """This holds what an earlier run saved, if anything, and saves more.

    Attributes
    ----------
    settings
        The settings given, with the earlier run's seed if they had none.
    start
        What was settled before the chains began.
    state, pieces
        The sampler's state, and the list of transitions that it had recorded.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        database: sqlite3.Connection,
        digests: dict[str, str],
        settings: Settings,
    ):
        self._path, self._database, self._digests = path, database, digests
        self.settings = settings
        self.start: dict[str, Any] = {}
        self.state: dict[str, Any] = {}
        self.pieces: list[Any] = []
        self._written = 0

    def load(self) -> None:
        """Lock the file for this run alone, and read it."""
        with self._explained():
            self._database.execute("PRAGMA locking_mode = EXCLUSIVE")
            self._database.execute("BEGIN EXCLUSIVE")
            self._database.rollback()
            if not os.path.getsize(os.path.expanduser(self._path)):
                return
            if self._database.execute("PRAGMA application_id").fetchone() != (_APPLICATION,):
                raise self.refusal("is not a checkpoint")
            saved = self._read("identity")
            if not self.settings.seeded:
                self.settings = replace(self.settings, seed=saved["seed"])
            for key, value in self._identity().items():
                if saved.get(key) != value:
                    made = f"{key}={saved.get(key)!r}, not {value!r}"
                    raise self.refusal(
                        f"was made with other {key}" if key in self._digests else f"has {made}"
                    )
            self.start, (self.state, self._written) = self._read("start"), self._read("state")
            self.pieces = [self._read(f"piece {index}") for index in range(self._written)]

    def refusal(self, fault: str) -> InputError:
        return InputError(
            f"Cannot resume from '{self._path}': it {fault}. Repeat the call that made it, or "
            "name another file."
        )

    def begin(self, start: dict[str, Any]) -> None:
        """Start the run afresh, as is also done when float32 fails its checks."""
        self.start, self.state, self.pieces, self._written = start, {}, [], 0
        with self._transaction():
            self._database.execute(f"PRAGMA application_id = {_APPLICATION}")
            self._database.execute(_TABLE)
            self._database.execute("DELETE FROM members")
            self._write("identity", self._identity())
            self._write("start", start)
            self._write("state", ({}, 0))

    def save(self, state: dict[str, Any], pieces: list[Any]) -> None:
        """Save the state and any new pieces. A list other than the last one replaces it."""
        with self._transaction():
            if pieces is not self.pieces:
                self._database.execute("DELETE FROM members WHERE document GLOB 'piece *'")
                self.pieces, self._written = pieces, 0
            for index in range(self._written, len(pieces)):
                self._write(f"piece {index}", pieces[index])
            self._write("state", (state, len(pieces)))
        self._written = len(pieces)

    def _identity(self) -> dict[str, Any]:
        strategy = self.settings.strategy
        settings = {name: getattr(self.settings, name) for name in _SETTINGS}
        replicas = strategy.num_replicas_in_sync if strategy else None
        return {"version": __version__, **self._digests, **settings, "replicas": replicas}

    def _write(self, document: str, content: Any) -> None:
        members = container.pack(document, content)
        members["sha256"] = container.digest(document, members).encode()
        self._database.execute("DELETE FROM members WHERE document = ?", (document,))
        self._database.executemany(
            "INSERT INTO members VALUES (?, ?, ?)", ((document, *pair) for pair in members.items())
        )

    def _read(self, document: str) -> Any:
        query = "SELECT CAST(name AS TEXT), CAST(content AS BLOB) FROM members WHERE document = ?"
        members = dict(self._database.execute(query, (document,)))
        digest = members.pop("sha256", None)
        if None in (*members, *members.values()) or (
            digest != container.digest(document, members).encode()
        ):
            raise self.refusal("is damaged")
        return container.unpack(document, members)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            with self._database:
                self._database.execute("BEGIN")
                yield
        except sqlite3.Error as error:
            raise InputError(
                f"Cannot write '{self._path}': {error}. What it held is intact, so mend that and "
                "repeat the call."
            ) from None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", None)
            if code == sqlite3.SQLITE_BUSY:
                raise InputError(
                    f"Another fit is using '{self._path}'. Wait for it, or name another file."
                ) from None
            foreign = code == sqlite3.SQLITE_NOTADB
            raise self.refusal("is not a checkpoint" if foreign else "is damaged") from None


def fingerprints(
    specification: Specification, dataset: Dataset, capacity: Capacity
) -> dict[str, str]:
    """Return digests of the data and of the model. The data come first, as they set priors."""
    data = hashlib.sha256(repr(astuple(capacity)).encode())
    for array in dataset.arrays():
        data.update(array.tobytes())
    model = container.pack("model", replace(specification, notes=()))
    return {"data or terms": data.hexdigest(), "model options": container.digest("model", model)}


@contextmanager
def opened(
    path: str | os.PathLike[str], digests: dict[str, str], settings: Settings
) -> Iterator[Checkpoint]:
    """Open the checkpoint at a path. It is new if the file is missing or empty."""
    check_writable(path)
    file = Path(path).expanduser().resolve()
    with closing(sqlite3.connect(file, timeout=0, isolation_level=None)) as database:
        checkpoint = Checkpoint(path, database, digests, settings)
        checkpoint.load()
        yield checkpoint
