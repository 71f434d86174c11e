"""Standard output and error, which may be redirected, closed or full."""

import io
import os
import sys
from contextlib import suppress
from typing import TextIO

from tfp_augbeta.errors import InputError


def prepare_streams() -> None:
    """Write UTF-8 to files and pipes, as `read_table` expects, whatever the system's code page."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # It was closed, and `print` would fall back on the other one.
            stream = open(os.devnull, "w")  # noqa: SIM115
            setattr(sys, name, stream)
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def show(text: str) -> None:
    """Print a result. A reader that stops early, such as `head`, is no error."""
    try:
        _write(text, sys.stdout)
    except BrokenPipeError:
        pass
    except OSError as error:
        raise InputError(
            f"Cannot write the result: {error.strerror}. Check where the output is sent."
        ) from None


def note(text: object) -> None:
    """Print on standard error. A failure there must not stop the work."""
    with suppress(OSError):
        _write(str(text), sys.stderr)


def _write(text: str, stream: TextIO) -> None:
    try:
        print(text, file=stream, flush=True)
    except OSError:
        # Python flushes again at exit, and would report the same failure.
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        raise
