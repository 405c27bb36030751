"""The file: an uncompressed zip of manifest.json and .npy arrays. docs/format.md describes it."""

from __future__ import annotations

import json
import math
import os
import zipfile
from typing import IO, Any

from numpy.lib import format as npy

from gpuclust._stored.kinds import VERSION, kind_of
from gpuclust._stored.manifest import decode
from gpuclust_kernels.runtime import HostArray, require_memory

FORMAT_NAME = "gpuclust model"
MANIFEST = "manifest.json"

BYTES_PER_JSON_BYTE = 50
"""At worst: `[],` takes 3 bytes, and its list 64 in each of the parsed and the decoded tree."""


class ForeignFileError(ValueError):
    """The file is sound as far as is known, but not for this version to read."""


def write(file: IO[bytes], model: Any, arrays: list[HostArray]) -> None:
    """Members carry no date, so equal models give equal files."""
    manifest = {"format": FORMAT_NAME, "version": VERSION, "model": model}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), json.dumps(manifest, separators=(",", ":")))
        for number, array in enumerate(arrays):
            member = zipfile.ZipInfo(f"{number}.npy")
            member.file_size = array.nbytes  # Decides whether it needs Zip64.
            with archive.open(member, "w") as stream:
                npy.write_array(stream, array, allow_pickle=False)


def read(file: IO[bytes]) -> Any:
    if (start := file.read(4)) != b"PK\x03\x04":
        advice = ", but a pickle. If you trust it, open it with pickle or joblib"
        is_pickle = start.startswith(b"\x80")
        raise ForeignFileError(f"is not a saved gpuclust model{advice if is_pickle else ''}.")
    size = file.seek(0, os.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        manifest = read_manifest(archive, size)
        unread = {member.filename: member for member in archive.infolist()}

        def array(number: int) -> HostArray:
            """Each may be used once, or a small file could fill memory with copies."""
            return read_array(archive, unread.pop(f"{number:d}.npy"), size)

        model = decode(manifest["model"], manifest["version"], array)
    if kind_of(type(model)) is None:
        raise ValueError("it holds no model")
    return model


def read_manifest(archive: zipfile.ZipFile, size: int) -> dict[str, Any]:
    members = archive.infolist()
    if MANIFEST not in archive.namelist():
        raise ForeignFileError("is not a saved gpuclust model.")
    # So nothing can unpack to more than the file's own size.
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise ValueError("its members are compressed, which gpuclust never does")
    if sum(max(member.file_size, member.compress_size) for member in members) > size:
        raise ValueError("its members claim more bytes than it has")
    needed = size + BYTES_PER_JSON_BYTE * archive.getinfo(MANIFEST).file_size
    require_memory(needed, "Loading this model", "Load it on a machine with more memory.")
    manifest = json.loads(archive.read(MANIFEST))
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT_NAME:
        raise ForeignFileError("is not a saved gpuclust model.")
    if type(version := manifest["version"]) is not int or version < 1:
        raise ValueError("its version is no positive whole number")
    if version > VERSION:
        raise ForeignFileError(
            f"is in format {version}, but this gpuclust reads formats up to {VERSION}. "
            "Upgrade gpuclust."
        )
    return manifest


def read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo, file_size: int) -> HostArray:
    """NumPy allocates what the header declares before it reads, so the header is checked first."""
    with archive.open(member) as stream:
        is_short = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)
        n_bytes = math.prod(shape) * dtype.itemsize
        # An empty array costs no bytes, but its rows take time. A real model has data for each.
        is_boundless = math.prod(filter(None, shape)) > file_size
        if dtype.hasobject or is_boundless or n_bytes != member.file_size - stream.tell():
            raise ValueError(f"{member.filename} does not hold the plain array that it declares")
        stream.seek(0)
        array = npy.read_array(stream, allow_pickle=False)
    return array if dtype.isnative else array.astype(dtype.newbyteorder("="))
