"""The file format. Reading it never imports or runs anything that the file names.

A file is: 12 magic bytes; the version, the lengths of the next two parts and their CRC-32; a JSON
description of the value; the bytes of its arrays. In the description, None, booleans, numbers and
text stand for themselves, and anything else is a list that starts with its kind.
"""

import dataclasses
import io
import json
import os
import secrets
import struct
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import jax
import jax.numpy as jnp
import numpy as np

from scalefx.base.pytree import CLASS_FIELD, CLASSES, TAGS

VERSION = 1
_MAGIC = b"\x89scalefx\r\n\x1a\n"
_HEADER = struct.Struct("<12sIQQI")
_ALIGNMENT = 16
_PLAIN = {type(None), bool, int, float, str}


def write(path: str | os.PathLike[str], value: Any) -> None:
    """Writes `value` atomically: `path` holds the old contents or the new, never a part."""
    pieces = _pieces(value)
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}.")
    try:
        with open(partial, "xb") as file:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def read(path: str | os.PathLike[str]) -> Any:
    """The value that `write` stored."""
    with open(path, "rb") as file:
        return _read(file, os.fstat(file.fileno()).st_size, os.fspath(path))


def to_bytes(value: Any) -> bytes:
    """What `write` would put in the file."""
    return b"".join(_pieces(value))


def from_bytes(data: bytes) -> Any:
    """The value that `to_bytes` encoded."""
    return _read(io.BytesIO(data), len(data), "The data")


def _pieces(value: Any) -> list[Any]:
    encoder = _Encoder()
    description = json.dumps(encoder.encode(value), separators=(",", ":")).encode()
    checksum = zlib.crc32(description)
    for piece in encoder.pieces:
        checksum = zlib.crc32(piece, checksum)
    header = _HEADER.pack(_MAGIC, VERSION, len(description), encoder.size, checksum)
    return [header, description, *encoder.pieces]


class _Encoder:
    def __init__(self) -> None:
        self.pieces: list[Any] = []
        self.size = 0

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if kind in (tuple, list):
            return [kind.__name__, *map(self.encode, value)]
        if kind is dict:
            return ["dict", *([self.encode(key), self.encode(item)] for key, item in value.items())]
        if kind in TAGS:
            names = (f.name for f in dataclasses.fields(value) if f.init and f.name != CLASS_FIELD)
            return ["record", TAGS[kind], {n: self.encode(getattr(value, n)) for n in names}]
        if isinstance(value, np.generic):
            return ["scalar", self._array(np.asarray(value))]
        if isinstance(value, jax.Array):
            return ["jax", self._array(np.asarray(value))]
        if isinstance(value, np.ndarray) and not isinstance(value, np.ma.MaskedArray):
            return self._array(np.asarray(value))
        raise ValueError(
            f"Cannot save a {kind.__qualname__}. A file holds numbers, text, arrays, tuples, "
            "lists, dicts and classes declared with scalefx.record; it never holds code."
        )

    def _array(self, array: np.ndarray) -> list[Any]:
        if array.dtype.kind in "OT":
            return ["cells", array.dtype.kind, array.shape, self.encode(array.ravel().tolist())]
        if array.dtype.names:
            raise ValueError("Cannot save a structured array; save a dict of its fields.")
        # Types that NumPy lacks, such as bfloat16, have a name and no code.
        dtype = array.dtype.name if array.dtype.isbuiltin == 2 else array.dtype.str
        start, padding = self.size, -array.nbytes % _ALIGNMENT
        self.pieces += [np.ascontiguousarray(array).reshape(-1).view(np.uint8).data, bytes(padding)]
        self.size += array.nbytes + padding
        return ["array", dtype, array.shape, start]


def _read(file: BinaryIO | io.BytesIO, size: int, source: str) -> Any:
    header = file.read(_HEADER.size)
    if not _MAGIC.startswith(header[: len(_MAGIC)]):
        raise ValueError(f"{source} is not a scalefx file; load reads only what save wrote.")
    truncated = ValueError(f"{source} is truncated at {size:,} bytes; save or copy it again.")
    if len(header) < _HEADER.size:
        raise truncated
    _, version, described, stored, checksum = _HEADER.unpack(header)
    if version > VERSION:
        raise ValueError(
            f"{source} has format version {version}, newer than this scalefx reads "
            f"(version {VERSION}); upgrade scalefx."
        )
    if size < _HEADER.size + described + stored:
        raise truncated
    description, data = file.read(described), np.empty(stored, np.uint8)
    file.readinto(data.data)  # type: ignore[union-attr]
    if file.read(1) or zlib.crc32(data.data, zlib.crc32(description)) != checksum:
        raise ValueError(f"{source} is damaged: its checksum is wrong. Save or copy it again.")
    try:
        return _decode(json.loads(description), data)
    except (TypeError, ValueError, LookupError, RecursionError) as error:
        raise ValueError(f"{source} cannot be loaded: {error}") from error


def _decode(node: Any, data: np.ndarray) -> Any:
    if type(node) in _PLAIN:
        return node
    match node:
        case ["array", name, shape, start]:
            dtype = np.dtype(name)
            if dtype.hasobject:
                raise ValueError("its arrays may not hold Python objects.")
            return np.ndarray(shape, dtype, data, start)
        case ["record", tag, fields]:
            return _build(tag, {name: _decode(item, data) for name, item in dict(fields).items()})
        case ["tuple", *items]:
            return tuple(_decode(item, data) for item in items)
        case ["list", *items]:
            return [_decode(item, data) for item in items]
        case ["dict", *pairs]:
            return {_decode(key, data): _decode(item, data) for key, item in pairs}
        case ["scalar", array]:
            return np.asarray(_decode(array, data))[()]
        case ["jax", array]:
            host = np.asarray(_decode(array, data))
            # A 64-bit array stays on the host where JAX would narrow it.
            narrows = jax.dtypes.canonicalize_dtype(host.dtype) != host.dtype
            return host if narrows else jnp.asarray(host)
        case ["cells", "O" | "T" as kind, shape, items]:
            return np.fromiter(_decode(items, data), object).astype(kind).reshape(shape)
    raise ValueError("it holds a kind of value from a newer release; upgrade scalefx.")


def _build(tag: str, fields: dict[str, Any]) -> Any:
    if tag not in CLASSES:
        raise ValueError(
            f"it holds a {tag!r}, which is unknown here. Import the module that defines that "
            "class first or, if the file is from a newer release, upgrade scalefx."
        )
    known = {field.name for field in dataclasses.fields(CLASSES[tag])} - {CLASS_FIELD}
    if unknown := sorted(fields.keys() - known):
        raise ValueError(f"its {tag!r} has fields {unknown} from a newer release; upgrade scalefx.")
    return CLASSES[tag](**fields)
