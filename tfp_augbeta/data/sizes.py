"""Limits on the size of a data file, which keep it from filling the memory."""

from pathlib import Path

from tfp_augbeta.errors import InputError

MOST_BYTES = 10**9  # A text file is held in memory whole while it is parsed.
MOST_CELLS = 250_000_000  # As float64, this many take 2 GB.
_REMEDY = "Export only the columns that you need, or read it yourself and pass the frame."


def check_bytes(path: Path, size: int, partly: bool = False) -> None:
    """Refuse a file that is, or unpacks to, too large. With `partly`, `size` is a lower bound."""
    if size > MOST_BYTES:
        raise InputError(
            f"'{path}' holds {'over ' * partly}{size // 10**6:,} MB, and the limit is "
            f"{MOST_BYTES // 10**6:,} MB. {_REMEDY}"
        )


def check_cells(path: Path, cells: int) -> None:
    """Refuse a table with too many cells, since a small file may still fill the memory."""
    if cells > MOST_CELLS:
        raise InputError(
            f"'{path}' has {cells:,} cells, and the limit is {MOST_CELLS:,}. {_REMEDY}"
        )
