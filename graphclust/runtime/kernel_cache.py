"""The disk cache of compiled kernels.

numba validates a cache entry against the kernel's own file only, although the entry contains the code of every kernel
that it calls. Here an entry is valid only for the exact sources of all kernels, and only if its checksum matches.
"""

import hashlib
import os
import pickle
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize

_KERNEL_IMPORT = re.compile(rb"\n(?:from|import) (?:numba|graphclust\.runtime\.jit)\b")
_CHECKSUM_SIZE = hashlib.sha256().digest_size


@cache
def compute_source_digest() -> bytes:
    """Return the SHA-256 digest of numba's version and of every module that defines kernels or intrinsics."""
    digest = hashlib.sha256(numba.__version__.encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        if _KERNEL_IMPORT.search(source := path.read_bytes()):
            digest.update(source)
    return digest.digest()


class KernelCache(caching.FunctionCache):
    """The cache of one kernel, in the directory that numba chooses for it.

    Parameters
    ----------
    function : callable
        The kernel's Python function.

    Raises
    ------
    RuntimeError
        If no cache directory is writable.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CacheFiles(Path(self.cache_path, self._impl.filename_base), compute_source_digest())


class _CacheFiles:
    """One file per signature: a checksum of the source digest and the payload, followed by the payload.

    A stale or damaged file is a cache miss, and the next save overwrites it. There is no index file to race on.
    """

    def __init__(self, prefix: Path, source_digest: bytes) -> None:
        self._prefix, self._source_digest = prefix, source_digest

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            content = self._get_path(key).read_bytes()
            checksum, payload = content[:_CHECKSUM_SIZE], content[_CHECKSUM_SIZE:]
            if checksum == self._compute_checksum(payload):
                stored_key, compiled = pickle.loads(payload)
                return compiled if stored_key == key else None
        return None

    def save(self, key: Any, compiled: Any) -> None:
        path, payload = self._get_path(key), serialize.dumps((key, compiled))
        temporary_path = path.with_suffix(f".{uuid.uuid4().hex}")
        try:
            temporary_path.write_bytes(self._compute_checksum(payload) + payload)
            os.replace(temporary_path, path)
        except OSError:  # on a full disk the kernel still runs, uncached
            with suppress(OSError):
                temporary_path.unlink()

    def _get_path(self, key: Any) -> Path:
        signature, target, _ = key
        name = hashlib.sha256(repr(([str(argument) for argument in signature], target)).encode()).hexdigest()
        return Path(f"{self._prefix}.{name[:16]}.nbc")

    def _compute_checksum(self, payload: bytes) -> bytes:
        return hashlib.sha256(self._source_digest + payload).digest()
