"""Novelty detection and calibration of ``predict``, measured by holding out whole classes of real vectors.

python -m benchmarks.quality.prediction DATA_DIRECTORY/real/vectors

A fifth of the classes is held out. The model is fitted, with the true number of clusters, on 80% of the other vectors.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import roc_auc_score

from graphclust.core.typing import BoolArray, FloatArray, IntArray
from graphclust.estimators import ForestClustering

N_SEEDS, N_NOISE_VECTORS, N_BINS = 3, 200, 10


def compute_calibration_error(confidence: FloatArray, is_correct: BoolArray) -> float:
    bins = np.minimum((confidence * N_BINS).astype(int), N_BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - is_correct)).sum() / len(bins))


def measure_holdout(vectors: FloatArray, classes: IntArray, seed: int) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    is_unit = np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=0.02)
    distinct = np.unique(classes)
    is_unseen = np.isin(classes, rng.choice(distinct, max(1, len(distinct) // 5), replace=False))
    is_train = ~is_unseen & (rng.random(len(classes)) < 0.8)
    is_familiar = ~is_unseen & ~is_train
    model = ForestClustering(len(np.unique(classes[is_train])), metric="cosine" if is_unit else "euclidean")
    model.fit(vectors[is_train])
    overlap = pd.crosstab(model.labels_, classes[is_train])
    rows, columns = linear_sum_assignment(overlap, maximize=True)
    class_of_cluster = np.full(model.labels_.max() + 2, -1)
    class_of_cluster[overlap.index[rows]] = overlap.columns[columns]

    labels, confidence = model.predict(vectors), model.predict_confidence(vectors)
    is_correct, is_assigned = class_of_cluster[labels] == classes, labels >= 0
    noise = rng.normal(vectors.mean(axis=0), vectors.std(axis=0), (N_NOISE_VECTORS, vectors.shape[1]))
    familiar, new = is_familiar & is_assigned, ~is_train & is_assigned
    return {
        "familiar -1": 1 - is_assigned[is_familiar].mean(),
        "unseen -1": 1 - is_assigned[is_unseen].mean(),
        "noise -1": (model.predict(noise) < 0).mean(),
        "unseen AUROC": roc_auc_score(is_familiar[~is_train], confidence[~is_train]),
        "fitted ECE": compute_calibration_error(
            model.confidence_, class_of_cluster[model.labels_] == classes[is_train]
        ),
        "familiar ECE": compute_calibration_error(confidence[familiar], is_correct[familiar]),
        "with unseen ECE": compute_calibration_error(confidence[new], is_correct[new]),
        "correct AUROC": roc_auc_score(is_correct[familiar], confidence[familiar]),
    }


def main() -> None:
    rows = {}
    for path in sorted(Path(sys.argv[1]).glob("*.npz")):
        with np.load(path) as arrays:
            is_scored = arrays["labels"] >= 0
            vectors, classes = arrays["vectors"][is_scored].astype(float), arrays["labels"][is_scored]
        rows[path.stem] = pd.DataFrame(measure_holdout(vectors, classes, seed) for seed in range(N_SEEDS)).mean()
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
