"""The snapshot: a packed copy of a result, staged in ``GraphclustLedger`` nodes before any other node changes.

It records which values graphclust set, and is what a stored run is read back from. Each of its parts is an npz archive
without pickle, deflated and split into base64 chunks.
"""

import base64
import io
import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graphclust.core.errors import DatabaseError
from graphclust.core.typing import Array, FloatArray, IntArray
from graphclust.graph.keys import Keys
from graphclust.io.serialization import deserialize_result, serialize_result
from graphclust.linkage.spanning_tree import TreeResult
from graphclust.neo4j.client.batches import read_rows
from graphclust.neo4j.client.ragged import RaggedColumn
from graphclust.neo4j.client.store import Store
from graphclust.neo4j.runs.node_values import NodeValues
from graphclust.neo4j.schema.run_record import SNAPSHOT_LABEL
from graphclust.partition.coclustering import Memberships
from graphclust.partition.result import Result
from graphclust.runtime.parallel import run_tasks, split_into_slices

# The parts: the values on the nodes, the rest of the result, and the result before ``assign`` extended it.
_VALUES, _RESULT, _ORIGINAL = "values", "result", "original"
_CHUNK_LENGTH = 1 << 16  # characters: one chunk fits the smallest transaction memory limit
_DEFLATE_BLOCK_BYTES = 1 << 19  # 16 times deflate's window, so splitting costs almost no compression
_ZLIB_HEADER = b"\x78\x01"  # deflate with a 32 KB window, at the fastest level


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The values that one write set.

    Attributes
    ----------
    selection : mapping
        The stored form of the selection.
    ids : ndarray of shape (n_nodes,)
        The node ids at the time of writing, and ``NOT_FOUND`` for a node that got no values.
    keys : list or None
        The node keys, if the selection has a key.
    values : NodeValues
    first_unused_label : int
        No result of this name has used a label from here on.
    first_unused_level_labels : list of int or None
        The same for each level that has cluster nodes. None in format 1.
    original_indices : ndarray of shape (n_nodes,) or None
        After ``assign``: each node's index in the original result, and ``NOT_FOUND`` for an assigned node.
    """

    selection: Mapping[str, Any]
    ids: IntArray
    keys: list[Any] | None
    values: NodeValues
    first_unused_label: int
    first_unused_level_labels: list[int] | None
    original_indices: IntArray | None


def pack_snapshot(
    snapshot: Snapshot, result: Result, centrality: FloatArray, original: Result | None
) -> dict[str, list[str]]:
    """Return the chunks of each part. ``original`` is given if ``result`` extends it by assigned nodes."""
    confidence = None if result.confidence is None else np.empty(0)  # the values part has it, and the levels
    stripped = replace(_strip_result(result), confidence=confidence, levels=None)
    parts = {_VALUES: _encode_snapshot(snapshot), _RESULT: serialize_result(stripped) | {"centrality": centrality}}
    if original is not None:
        parts[_ORIGINAL] = serialize_result(_strip_result(original))
    return {part: _split_into_chunks(arrays) for part, arrays in parts.items()}


def read_snapshot(store: Store, name: str, token: str) -> Snapshot:
    """Read the values of the snapshot ``token`` of the run ``name``, in any format.

    Raises
    ------
    DatabaseError
        If its nodes are missing or damaged.
    """
    arrays = _read_part(store, name, token, _VALUES)
    header = json.loads(arrays["header"].tobytes())
    ids, keys, markers = (
        arrays[f"{kind}_steps"].cumsum() if f"{kind}_steps" in arrays else None for kind in ("id", "key", "marker")
    )
    assert ids is not None
    consensus = {
        field: RaggedColumn(arrays[f"{field}_sizes"], arrays[f"{field}_values"])
        for field in header.get("consensus", ())
    }
    labels = arrays["cluster"].astype(np.int64)
    return Snapshot(
        header["selection"],
        ids,
        header["keys"] if keys is None else keys.tolist(),
        NodeValues(labels, arrays.get("confidence"), arrays.get("levels"), markers, consensus),
        header["next_cluster"],
        header.get("next_clusters"),
        arrays.get("original_indices"),
    )


def read_result(store: Store, name: str, token: str, snapshot: Snapshot) -> tuple[Result, FloatArray]:
    """Read the result of a snapshot, whose keys are row indices, and each node's centrality."""
    arrays = _read_part(store, name, token, _RESULT)
    result = _cast_arrays(deserialize_result(arrays), np.float64, np.int64)
    confidence = None if result.confidence is None else snapshot.values.confidence
    return replace(result, confidence=confidence, levels=snapshot.values.levels), arrays["centrality"]


def read_original(store: Store, name: str, token: str, snapshot: Snapshot) -> tuple[Result, IntArray]:
    """Read the result as its method computed it, and the index in it of each row of ``snapshot``, or ``NOT_FOUND``."""
    if snapshot.original_indices is None:
        return read_result(store, name, token, snapshot)[0], np.arange(len(snapshot.ids))
    original = deserialize_result(_read_part(store, name, token, _ORIGINAL))
    return _cast_arrays(original, np.float64, np.int64), snapshot.original_indices


def _encode_snapshot(snapshot: Snapshot) -> dict[str, Array]:
    values = snapshot.values
    has_integer_keys = snapshot.keys is not None and set(map(type, snapshot.keys)) == {int}
    header = {
        "selection": snapshot.selection,
        "keys": None if has_integer_keys else snapshot.keys,
        "next_cluster": snapshot.first_unused_label,
        "next_clusters": snapshot.first_unused_level_labels,
        "consensus": list(values.consensus),
    }
    arrays: dict[str, Any] = {
        "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
        "cluster": values.labels.astype(np.int32),
        "confidence": values.confidence,
        "levels": values.levels,
        "original_indices": snapshot.original_indices,
    }
    sequences = {"id": snapshot.ids, "key": snapshot.keys if has_integer_keys else None, "marker": values.markers}
    for kind, sequence in sequences.items():
        if sequence is not None:  # differences deflate to almost nothing
            arrays[f"{kind}_steps"] = np.diff(np.asarray(sequence, np.int64), prepend=0)
    for field, column in values.consensus.items():
        arrays |= {f"{field}_sizes": column.sizes.astype(np.int32), f"{field}_values": column.values}
    return {name: array for name, array in arrays.items() if array is not None}


def _strip_result(result: Result) -> Result:
    """Remove what the database already holds: the keys, the data, and a spanning tree of it."""
    details = {
        name: value
        for name, value in result.details.items()
        if not name.startswith("tree_") and name not in ("run", "captions")
    }
    stripped = (Result if isinstance(result, TreeResult) else type(result))(
        labels=result.labels,
        keys=Keys(range(len(result.labels))),
        method=result.method,
        parameters=result.parameters,
        confidence=result.confidence,
        coclustering=result.coclustering,
        consensus_pairs=result.consensus_pairs,
        stray_indices=result.stray_indices,
        levels=result.levels,
        details=details,
    )
    return _cast_arrays(stripped, np.float32, np.int32)  # seven digits suffice, and halve the largest part


def _cast_arrays(result: Result, probability_dtype: type, index_dtype: type) -> Result:
    coclustering, pairs = result.coclustering, result.consensus_pairs
    if isinstance(coclustering, Memberships):
        coclustering = replace(coclustering, probability=coclustering.probability.astype(probability_dtype))
    return replace(
        result, coclustering=coclustering, consensus_pairs=None if pairs is None else pairs.astype(index_dtype)
    )


def _split_into_chunks(arrays: Mapping[str, Array]) -> list[str]:
    archive = io.BytesIO()
    np.savez(archive, allow_pickle=False, **arrays)
    text = base64.b64encode(_compress(archive.getbuffer())).decode()
    return [text[start : start + _CHUNK_LENGTH] for start in range(0, len(text), _CHUNK_LENGTH)]


def _compress(content: memoryview) -> bytes:
    """Return one zlib stream (RFC 1950) whose blocks are deflated on all cores. A flush ends each on a whole byte."""

    def deflate_block(block: slice) -> bytes:
        compressor = zlib.compressobj(1, wbits=-zlib.MAX_WBITS)
        is_last = block.stop == len(content)
        return compressor.compress(content[block]) + compressor.flush(zlib.Z_FINISH if is_last else zlib.Z_SYNC_FLUSH)

    blocks = run_tasks(deflate_block, split_into_slices(len(content), _DEFLATE_BLOCK_BYTES))
    return b"".join([_ZLIB_HEADER, *blocks, zlib.adler32(content).to_bytes(4)])


def _read_part(store: Store, name: str, token: str, part: str) -> dict[str, Array]:
    text = f"MATCH (c:{SNAPSHOT_LABEL} {{run: $name, ledger: $token, part: $part}}) RETURN c.index, c.data"
    rows = read_rows(store, text, name=name, token=token, part=part)
    try:
        packed = zlib.decompress(base64.b64decode("".join(data for _, data in sorted(map(tuple, rows)))))
    except (zlib.error, ValueError, TypeError) as error:
        raise DatabaseError(
            f"The {SNAPSHOT_LABEL} nodes of the run {name!r} are missing or were changed, so graphclust cannot "
            "distinguish its own values from yours. Restore them, or remove the run by hand as docs/neo4j.md shows."
        ) from error
    with np.load(io.BytesIO(packed), allow_pickle=False) as archive:
        return dict(archive)
