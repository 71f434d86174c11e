"""The limits on a table's file."""

from pathlib import Path

from tfp_augbeta.errors import InputError

MOST_BYTES = 10**9
MOST_CELLS = 250_000_000
_REMEDY = "Export only the columns that you need, or read it yourself and pass the frame."


def check_bytes(path: Path, size: int, partly: bool = False) -> None:
    """`size` is the file's, or what it unpacks to, or what it has `partly` unpacked to."""
    if size > MOST_BYTES:
        raise InputError(
            f"'{path}' holds {'over ' * partly}{size // 10**6:,} MB, and the limit is "
            f"{MOST_BYTES // 10**6:,} MB. {_REMEDY}"
        )


def check_cells(path: Path, cells: int) -> None:
    """A compressed file can be small and still fill the memory."""
    if cells > MOST_CELLS:
        raise InputError(
            f"'{path}' has {cells:,} cells, and the limit is {MOST_CELLS:,}. {_REMEDY}"
        )
