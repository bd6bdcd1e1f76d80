"""The versioned file format of results: an npz archive without pickle, one of whose arrays is a JSON document."""

import json
import os
import zlib
from collections.abc import Mapping
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any
from zipfile import BadZipFile

import numpy as np
lazy from scipy import sparse

from graphclust.core.errors import InputError
from graphclust.core.typing import Array
from graphclust.core.version import __version__
from graphclust.graph.adjacency import Graph
from graphclust.graph.features import NodeFeatures
from graphclust.graph.frames import is_sparse
from graphclust.graph.keys import Keys
from graphclust.graph.points import Points
from graphclust.io.atomic import replace_atomically
from graphclust.io.json_codec import decode_value, encode_value
from graphclust.partition.coclustering import Memberships, Partitions
from graphclust.partition.result import Result

FORMAT = 2  # adds EntityResult, node features, sparse points and the optional fields of Graph and Points

_DESCRIPTION = "graphclust"
_CORRUPTION_ERRORS = (BadZipFile, zlib.error, EOFError, OSError, KeyError, TypeError, ValueError, NotImplementedError)

# The stored format. Every key of these tables is in users' files and Neo4j runs, and never changes.
# When a class moves or an attribute is renamed, only the value changes.
_RESULT_CLASSES = {
    "Result": "graphclust.partition.result:Result",
    "TreeResult": "graphclust.linkage.spanning_tree:TreeResult",
    "ConsensusResult": "graphclust.consensus.combine:ConsensusResult",
    "EntityResult": "graphclust.entities.result:EntityResult",
    "Anticlusters": "graphclust.anticluster.result:Anticlusters",
}
_RESULT_FIELDS = {
    "labels": "labels",
    "method": "method",
    "parameters": "parameters",
    "confidence": "confidence",
    "evidence": "coclustering",
    "pairs": "consensus_pairs",
    "stray_nodes": "stray_indices",
    "levels": "levels",
    "details": "details",
    "data": "data",
}
_PARTS: dict[str, tuple[type, dict[str, str]]] = {
    "Memberships": (Memberships, {"cluster": "cluster", "probability": "probability"}),
    "Partitions": (Partitions, {"labels": "labels", "weights": "weights"}),
    "Graph": (
        Graph,
        {
            "source": "source",
            "target": "target",
            "weight": "weight",
            "meaning": "weight_type",
            "n_neighbors": "n_neighbors",
            "recall": "recall",
            "features": "features",
            "self_loop_weights": "self_loop_weights",
            "edge_multiplicity": "edge_multiplicity",
        },
    ),
    "Points": (Points, {"values": "values", "metric": "metric", "columns": "columns", "offset": "offset"}),
    "NodeFeatures": (NodeFeatures, {"points": "points", "mask": "mask"}),
}
_PART_FIELDS = ("evidence", "data", "features", "points", "values")  # each may hold a part, as (kind, fields)
_SPARSE_MATRIX = "CSR"  # its fields are (data, indices, indptr) and the shape


def save_result(result: Result, path: str | os.PathLike[str]) -> None:
    """Write a result and the data that it clustered to one file, atomically.

    Parameters
    ----------
    result : Result
    path : path-like

    Raises
    ------
    InputError
        If ``path`` is not writable, or a node key has a type that cannot be saved.
    """
    arrays = serialize_result(result)
    with replace_atomically(path) as temporary_path, temporary_path.open("wb") as stream:
        np.savez(stream, allow_pickle=False, **arrays)


def load(path: str | os.PathLike[str]) -> Result:
    """Read what ``Result.save`` wrote, in this release or an earlier one. The file cannot run code.

    Parameters
    ----------
    path : path-like
        The saved file.

    Returns
    -------
    Result
        An instance of the class that was saved.

    Raises
    ------
    InputError
        If the file is damaged, or has a newer format than this release reads.

    Examples
    --------
    >>> import tempfile, graphclust
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     graphclust.mst_clusters([0, 1, 5], 2).save(f"{directory}/result.graphclust")
    ...     load(f"{directory}/result.graphclust").labels.tolist()
    [0, 0, 1]
    """
    with open(path, "rb") as stream:
        try:
            return deserialize_result(np.lib.npyio.NpzFile(stream, allow_pickle=False))
        except InputError:
            raise
        except _CORRUPTION_ERRORS as error:
            raise InputError(f"{path} is damaged, or is not a result that graphclust saved ({error}).") from error


def serialize_result(result: Result) -> dict[str, Array]:
    """Convert a result to the content of its file.

    Parameters
    ----------
    result : Result

    Returns
    -------
    dict of str to ndarray
        Arrays without Python objects.
    """
    content = _store_fields(result, _RESULT_FIELDS) | {"keys": result.keys.values}
    paths = {path: name for name, path in _RESULT_CLASSES.items()}
    known = (paths.get(f"{cls.__module__}:{cls.__name__}") for cls in type(result).__mro__)
    arrays: dict[str, Array] = {}
    description = {
        "format": FORMAT,
        "version": __version__,
        "class": next(filter(None, known)),
        "result": encode_value(content, arrays),
    }
    return {_DESCRIPTION: np.frombuffer(json.dumps(description).encode(), np.uint8), **arrays}


def deserialize_result(arrays: Mapping[str, Array]) -> Result:
    """Invert ``serialize_result``.

    Parameters
    ----------
    arrays : mapping of str to ndarray
        A serialized result of this format or an earlier one.

    Returns
    -------
    Result

    Raises
    ------
    InputError
        If the format is newer than ``FORMAT``.
    """
    description = json.loads(arrays[_DESCRIPTION].tobytes())
    if description["format"] > FORMAT:
        raise InputError(
            f"graphclust {description['version']} saved this result in format {description['format']}, and this "
            f"release reads up to format {FORMAT}. Upgrade graphclust."
        )
    content = decode_value(description["result"], arrays)
    keys = Keys(content.pop("keys"))
    result = resolve_name(_RESULT_CLASSES[description["class"]])(
        keys=keys, **_restore_fields(content, _RESULT_FIELDS, keys)
    )
    if len(result.labels) != len(keys):
        raise ValueError("its labels and keys differ in number")
    if description["format"] == 1 and isinstance(result.coclustering, Memberships):
        return replace(result, coclustering=_migrate_memberships(result.coclustering))
    return result


def _migrate_memberships(memberships: Memberships) -> Memberships:
    """Keep the pair probabilities of format 1, where a row's remainder is not shared, by storing it as an entry."""
    remainders = (1 - memberships.probability.sum(axis=1, keepdims=True)).clip(min=0)
    return Memberships(
        np.pad(memberships.cluster, ((0, 0), (0, 1)), constant_values=-1),
        np.hstack([memberships.probability, remainders]),
    )


def _store_fields(instance: Any, field_names: Mapping[str, str]) -> dict[str, Any]:
    return {stored_name: _store_part(getattr(instance, attribute)) for stored_name, attribute in field_names.items()}


def _store_part(value: Any) -> Any:
    for kind, (cls, field_names) in _PARTS.items():
        if isinstance(value, cls):
            return kind, _store_fields(value, field_names)
    return (_SPARSE_MATRIX, ((value.data, value.indices, value.indptr), value.shape)) if is_sparse(value) else value


def _restore_fields(stored_fields: Mapping[str, Any], field_names: Mapping[str, str], keys: Keys) -> dict[str, Any]:
    return {
        field_names[name]: _restore_part(value, keys) if name in _PART_FIELDS and isinstance(value, tuple) else value
        for name, value in stored_fields.items()
    }


def _restore_part(part: tuple[str, Any], keys: Keys) -> Any:
    kind, stored_fields = part
    if kind == _SPARSE_MATRIX:
        matrix = sparse.csr_array(*stored_fields)
        matrix.check_format()
        return matrix
    cls, field_names = _PARTS[kind]
    if cls is NodeFeatures:  # its points are keyed by row index
        keys = Keys(range(np.count_nonzero(stored_fields["mask"])))
    return cls(
        **_restore_fields(stored_fields, field_names, keys), **({"keys": keys} if cls in (Graph, Points) else {})
    )
