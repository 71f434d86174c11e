"""Write a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tfp_augbeta.errors import InputError


@contextmanager
def _beside(path: str | os.PathLike[str]) -> Iterator[tuple[Path, Path]]:
    """Yield the file that a path leads to, and a temporary name in the same folder."""
    try:
        target = Path(path).expanduser().resolve()
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise InputError(f"Cannot write '{path}': it is not a writable file. Choose another.")
        draft = target.with_name(f".{secrets.token_hex(8)}.part")
        try:
            yield target, draft
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write '{path}': {error.strerror}. Check the folder.") from None


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise an error if `replacing` could not write to this path, and leave the path as it is."""
    with _beside(path) as (_, draft):
        draft.touch(exist_ok=False)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a stream that replaces the file once it is complete, keeping its permissions."""
    with _beside(path) as (target, draft):
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
