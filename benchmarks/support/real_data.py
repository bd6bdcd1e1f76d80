"""The real graphs and vectors of the benchmark data directory."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import igraph
import numpy as np

from graphclust.core.typing import IntArray


class RealDataset(NamedTuple):
    name: str
    data: Any  # an igraph graph or a matrix of vectors
    options: dict[str, Any]  # the keyword arguments that say how to read ``data``
    labels: IntArray  # the reference classes, -1 where not scored


def iter_real_datasets(directory: Path, suite: str) -> Iterator[RealDataset]:
    """Yield the sets of ``suite``: "real-graphs", "vectors", or "features" for the graphs with their node features."""
    for path in sorted(directory.glob(f"real/{'vectors' if suite == 'vectors' else 'graphs'}/*.npz")):
        arrays, options = np.load(path), dict[str, Any]()
        if suite == "vectors":
            data = arrays["vectors"].astype(np.float32)
            options["metric"] = "cosine" if np.allclose(np.linalg.norm(data, axis=1), 1, atol=0.02) else "euclidean"
        elif suite == "features" and "features" not in arrays:
            continue
        else:
            data = igraph.Graph(len(arrays["labels"]), arrays["edges"].tolist())
            if "weights" in arrays:
                data.es["weight"], options["similarity"] = arrays["weights"].tolist(), "weight"
            if suite == "features":
                options |= {"features": arrays["features"].astype(np.float32), "metric": "cosine"}
        yield RealDataset(path.stem, data, options, arrays["labels"].astype(np.int64))
