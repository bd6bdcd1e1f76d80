"""Values on the pipes between Neo4j and the worker. Encoder.java and Decoder.java are the other end.

A value is a tag byte and a little-endian body, in which a count is 4 bytes and a text is a count and UTF-8:

    N T F   null, true, false          L M     a count, then that many values, or keys and values
    I D     an int64, a float64        i d     a count, then that many int64 or float64
    S       a text                     s       a list of texts, as one text joined by zero bytes
    V E O   a node, a relationship or any other argument that Java keeps: its text, then its index as a count
    r       a list of number lists and nulls: an i of their sizes, -1 for a null, then an i or d of all their numbers
    K       such an argument sent back to Java: its index
"""

import struct
from collections.abc import Iterable, Mapping
from itertools import chain
from types import NoneType
from typing import Any, BinaryIO

import numpy as np

from graphclust.core.typing import Array
from graphclust.neo4j.client.ragged import RaggedColumn

_COUNT, _INTEGER, _FLOAT = struct.Struct("<i"), struct.Struct("<q"), struct.Struct("<d")
_CONSTANTS = {b"N": None, b"T": True, b"F": False}
_ARRAY_DTYPES = {b"i": "<i8", b"d": "<f8"}
_REFERENCE_KINDS = {b"V": "node", b"E": "relationship", b"O": "value"}


class JavaReference(str):
    """An argument that stayed in Java, such as a node (as its element id) or a date. In a query it is itself again."""

    __slots__ = ("kind", "reference_index")
    kind: str
    reference_index: int


class Channel:
    """Both pipes. When Neo4j closes its end, reading raises ``EOFError``.

    >>> from io import BytesIO
    >>> pipe = BytesIO()
    >>> Channel(pipe, pipe).send({"a": [1, 2], "b": ["x", None, 0.5]})
    >>> _ = pipe.seek(0)
    >>> Channel(pipe, pipe).receive()
    {'a': [1, 2], 'b': ['x', None, 0.5]}
    """

    def __init__(self, reader: BinaryIO, writer: BinaryIO) -> None:
        self._reader, self._writer = reader, writer

    def send(self, value: Any) -> None:
        """Write one value. If a part of it cannot be encoded, nothing is written."""
        parts: list[bytes] = []
        _encode(value, parts)
        self._writer.writelines(parts)
        self._writer.flush()

    def receive(self, *, as_arrays: bool = False) -> Any:
        """Read one value. With ``as_arrays``, lists of numbers of one type come as numpy arrays."""
        tag = self._read_bytes(1)
        if tag in _CONSTANTS:
            return _CONSTANTS[tag]
        if tag in (b"I", b"D"):
            return (_INTEGER if tag == b"I" else _FLOAT).unpack(self._read_bytes(8))[0]
        if tag == b"r":
            sizes, numbers = self.receive(as_arrays=True), self.receive(as_arrays=as_arrays)
            spans = zip(sizes.tolist(), sizes.clip(min=0).cumsum().tolist(), strict=True)
            return [None if size < 0 else numbers[stop - size : stop] for size, stop in spans]
        count = self._read_count()
        if tag in _ARRAY_DTYPES:
            array = np.frombuffer(self._read_bytes(8 * count), _ARRAY_DTYPES[tag])
            return array if as_arrays else array.tolist()
        if tag == b"L":
            return [self.receive(as_arrays=as_arrays) for _ in range(count)]
        if tag == b"M":
            return {self.receive(): self.receive(as_arrays=as_arrays) for _ in range(count)}
        text = self._read_bytes(count).decode()
        if tag in _REFERENCE_KINDS:
            reference = JavaReference(text)
            reference.kind, reference.reference_index = _REFERENCE_KINDS[tag], self._read_count()
            return reference
        return text.split("\0") if tag == b"s" else text

    def _read_count(self) -> int:
        return int(_COUNT.unpack(self._read_bytes(4))[0])

    def _read_bytes(self, count: int) -> bytes:
        content = self._reader.read(count)
        if len(content) < count:
            raise EOFError
        return content


def _encode(value: Any, parts: list[bytes]) -> None:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool):
        parts.append(b"N" if value is None else b"T" if value else b"F")
    elif isinstance(value, int):
        parts.append(b"I" + _INTEGER.pack(value))
    elif isinstance(value, float):
        parts.append(b"D" + _FLOAT.pack(value))
    elif isinstance(value, JavaReference):
        parts.append(b"K" + _COUNT.pack(value.reference_index))
    elif isinstance(value, str):
        _encode_text(b"S", value, parts)
    elif isinstance(value, Mapping):
        parts.append(b"M" + _COUNT.pack(len(value)))
        for key, item in value.items():
            _encode(str(key), parts)
            _encode(item, parts)
    elif isinstance(value, np.ndarray):
        _encode_array(value, parts)
    elif isinstance(value, RaggedColumn):
        _encode_number_lists(np.where(value.sizes > 0, value.sizes, -1), value.values, parts)
    elif isinstance(value, list | tuple):
        _encode_list(value, parts)
    else:
        raise TypeError(f"A {type(value).__name__} cannot be sent to Neo4j.")


def _encode_array(values: Array, parts: list[bytes]) -> None:
    if values.ndim == 1 and values.dtype.kind in "if":
        tag = b"i" if values.dtype.kind == "i" else b"d"
        parts += [tag + _COUNT.pack(len(values)), values.astype(_ARRAY_DTYPES[tag], copy=False).tobytes()]
    else:
        _encode(values.tolist(), parts)


def _encode_list(values: list[Any] | tuple[Any, ...], parts: list[bytes]) -> None:
    types = set(map(type, values))
    if types in ({int}, {float}):
        _encode_array(np.array(values, np.int64 if types == {int} else np.float64), parts)
    elif types == {bool}:
        parts += [b"L" + _COUNT.pack(len(values)), np.where(values, b"T", b"F").tobytes()]
    elif types == {str} and (joined := "\0".join(values)).count("\0") == len(values) - 1:
        _encode_text(b"s", joined, parts)
    elif types <= {list, NoneType} and (numbers := _flatten_numbers(values)) is not None:
        _encode_number_lists(np.array([-1 if value is None else len(value) for value in values]), numbers, parts)
    else:
        parts.append(b"L" + _COUNT.pack(len(values)))
        for value in values:
            _encode(value, parts)


def _encode_number_lists(sizes: Array, numbers: Array, parts: list[bytes]) -> None:
    parts.append(b"r")
    _encode_array(sizes, parts)
    _encode_array(numbers, parts)


def _flatten_numbers(lists: Iterable[list[Any] | None]) -> Array | None:
    """Concatenate ``lists`` if they hold only integers or only floats. Otherwise return None."""
    numbers = list(chain.from_iterable(filter(None, lists)))
    types = set(map(type, numbers))
    return np.array(numbers, np.int64 if types == {int} else np.float64) if types in ({int}, {float}) else None


def _encode_text(tag: bytes, text: str, parts: list[bytes]) -> None:
    encoded = text.encode()
    parts += [tag + _COUNT.pack(len(encoded)), encoded]
