"""Open files, pipes and standard input, with decompression and decoding."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from graphclust.core.errors import InputError

STANDARD_INPUT = Path("-")
COMPRESSORS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}

_BINARY_CONTENT = re.compile(b"\0\0|[\1-\6]")
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def get_extension(path: Path) -> str:
    """Return the lower-case extension of a file name, ignoring that of its compression.

    >>> get_extension(Path("Edges.CSV.gz"))
    'csv'
    """
    return (Path(path.stem) if path.suffix.lower() in COMPRESSORS else path).suffix.lower().lstrip(".")


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Yield the decompressed content as a seekable stream."""
    with io.BytesIO(sys.stdin.buffer.read()) if path == STANDARD_INPUT else path.open("rb") as file:
        stream = file if file.seekable() else io.BytesIO(file.read())
        compressor = COMPRESSORS.get(path.suffix.lower())
        try:
            yield compressor.open(stream) if compressor else stream
        except (gzip.BadGzipFile, lzma.LZMAError, zlib.error, EOFError) as error:
            raise InputError(f"{path} is damaged or truncated: {error}.") from error


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[IO[str]]:
    """Yield the decoded content, with universal newlines and without a byte-order mark."""
    with open_bytes(path) as stream:
        try:
            text = io.TextIOWrapper(stream, "utf-8-sig" if encoding in (None, "utf-8", "utf8", "UTF-8") else encoding)
        except LookupError:
            raise InputError(f"Unknown encoding {encoding!r}. Common ones are utf-8, cp1252 and utf-16.") from None
        try:
            yield text
        except UnicodeError as error:
            stream.seek(0)
            if _BINARY_CONTENT.search(prefix := stream.read(4096)) and not prefix.startswith(_UTF16_MARKS):
                raise InputError(
                    f"{path} is a binary file, not text. Name its format with --format, or convert it to CSV, "
                    "Parquet or GraphML."
                ) from error
            raise InputError(
                f"{path} is not {encoding or 'UTF-8'} text. Save it as UTF-8, or name its encoding, such as "
                "--encoding cp1252 (Excel's CSV in western Windows) or --encoding utf-16 (its Unicode text)."
            ) from error
