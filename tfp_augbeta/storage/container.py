"""Read and write the ZIP file that holds a fit: JSON documents, and their arrays as NPY files."""

import hashlib
import io
import json
import os
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

import numpy as np

from tfp_augbeta.errors import InputError
from tfp_augbeta.storage.files import replacing
from tfp_augbeta.storage.values import decode, encode

MOST_BYTES = 4 * 10**9
MOST_JSON_BYTES = 200 * 10**6

type Members = dict[str, bytes]


def pack(name: str, document: Any) -> Members:
    """Encode a document as the member `name.json`, and its arrays as `name/0.npy` and so on."""
    members: Members = {}

    def keep(array: np.ndarray) -> str:
        stream, member = io.BytesIO(), f"{name}/{len(members)}.npy"
        np.save(stream, array, allow_pickle=False)
        members[member] = stream.getvalue()
        return member

    text = json.dumps(encode(document, keep), indent=1, allow_nan=False)
    return {f"{name}.json": text.encode(), **members}


def unpack(name: str, members: Members) -> Any:
    """Decode the document that `pack` stored under this name."""
    arrays = {
        member: np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
        for member, content in members.items()
        if member.startswith(f"{name}/")
    }
    return decode(json.loads(members[f"{name}.json"]), arrays)


def digest(name: str, members: Members) -> str:
    """Return the SHA-256 of a document and its arrays, in the order of their names."""
    found = hashlib.sha256()
    for member in sorted(members):
        if member.startswith((f"{name}.", f"{name}/")):
            found.update(members[member])
    return found.hexdigest()


def write(path: str | os.PathLike[str], members: Members) -> None:
    """Write the ZIP file. Only the JSON is compressed, because draws hardly shrink."""
    _check_sizes({member: len(content) for member, content in members.items()})
    with replacing(path) as stream, ZipFile(stream, "w") as archive:
        for member, content in members.items():
            method = ZIP_DEFLATED if member.endswith(".json") else ZIP_STORED
            archive.writestr(ZipInfo(member), content, method)


def read(path: str | os.PathLike[str]) -> Members:
    """Read every member of the ZIP file, and check each against its checksum."""
    with ZipFile(os.path.expanduser(path)) as archive:
        entries = {entry.filename: entry for entry in archive.infolist()}
        _check_sizes({member: entry.file_size for member, entry in entries.items()})
        members = {}
        for member, entry in entries.items():
            # `zipfile` unpacks no more than is asked for only under these two methods.
            if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
                raise ValueError("it has an unknown compression")
            with archive.open(entry) as stream:
                members[member] = stream.read(entry.file_size + 1)
        return members


def _check_sizes(sizes: dict[str, int]) -> None:
    text = sum(size for member, size in sizes.items() if member.endswith(".json"))
    for what, size, most in (
        ("", sum(sizes.values()), MOST_BYTES),
        (" of text", text, MOST_JSON_BYTES),
    ):
        if size > most:
            raise InputError(
                f"This fit unpacks to {size // 10**6:,} MB{what}, and the limit is "
                f"{most // 10**6:,} MB. Fit with fewer draws, or save with data=False."
            )
