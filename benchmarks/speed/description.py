"""The CPU time to describe 100,000 short texts, beside scikit-learn's vectorizer alone.

python -m benchmarks.speed.description
"""

import time

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

from graphclust import Result
from graphclust.description.api import describe_clusters
from graphclust.graph.keys import Keys

N_TEXTS, N_WORDS, VOCABULARY_SIZE = 100_000, 20, 30_000


def main() -> None:
    rng = np.random.default_rng(0)
    vocabulary = np.array([f"word{index}" for index in range(VOCABULARY_SIZE)])
    for n_clusters in (50, 5000):
        labels = rng.integers(n_clusters, size=N_TEXTS)
        words = rng.zipf(1.2, (N_TEXTS, N_WORDS)) % VOCABULARY_SIZE
        words[:, :3] = 1000 + 5 * labels[:, None] + rng.integers(5, size=(N_TEXTS, 3))
        attributes = pd.DataFrame({"text": [" ".join(row) for row in vocabulary[words]]})
        result = Result(labels=labels, keys=Keys(range(N_TEXTS)), method="forest", parameters={})
        start = time.process_time()
        CountVectorizer().fit_transform(attributes["text"])
        middle = time.process_time()
        findings = describe_clusters(result, attributes)
        print(
            f"{N_TEXTS:,} texts of {N_WORDS} words, {n_clusters:,} clusters: {time.process_time() - middle:.1f} s "
            f"for {len(findings):,} findings (limit 5 s); CountVectorizer alone {middle - start:.1f} s"
        )


if __name__ == "__main__":
    main()
