"""Read the bytes of a text file that may be compressed."""

from importlib import import_module
from pathlib import Path
from typing import IO
from zipfile import ZipFile

from tfp_augbeta.data import sizes
from tfp_augbeta.errors import InputError, counted

# Imported when needed, since a build of Python may lack any of them.
_MODULES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "compression.zstd"}


def inner_name(path: Path) -> Path:
    """Return the name of the file inside a compressed one, or `path` if it is not compressed."""
    ending = path.suffix.lower()
    if ending != ".zip":
        return path.with_suffix("") if ending in _MODULES else path
    with ZipFile(path) as archive:
        return Path(_only_member(archive, path))


def unpacked(path: Path) -> bytes:
    """Read a file's bytes, decompressing them if its extension names a compressed format."""
    ending = path.suffix.lower()
    if ending == ".zip":
        with ZipFile(path) as archive, archive.open(_only_member(archive, path)) as stream:
            return _within_limit(stream, path)
    if ending in _MODULES:
        with import_module(_MODULES[ending]).open(path) as stream:
            return _within_limit(stream, path)
    return path.read_bytes()


def _only_member(archive: ZipFile, path: Path) -> str:
    """Return the name of a ZIP archive's only file, ignoring the folder that macOS adds."""
    names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
    files = [name for name in names if not name.endswith("/")]
    if len(files) != 1:
        raise InputError(
            f"'{path}' is a ZIP archive of {counted(len(files), 'file')}. Unpack it, and name the "
            "table."
        )
    return files[0]


def _within_limit(stream: IO[bytes], path: Path) -> bytes:
    content = stream.read(sizes.MOST_BYTES + 1)
    sizes.check_bytes(path, len(content), partly=True)
    return content
