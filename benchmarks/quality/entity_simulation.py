"""Simulated scored pairs with known entities, on which the entity models are trained."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.keys import Keys


class LabeledPairs(NamedTuple):
    """Scored pairs, with the true entity of each record and its duplicate-free source (-1 for none)."""

    edges: IntArray  # (n_pairs, 2) sorted, with the lower index first
    scores: FloatArray  # (n_pairs,)
    labels: IntArray  # (n_records,)
    sources: IntArray | None  # (n_records,)

    def to_graph(self) -> Graph:
        source, target = self.edges.T.astype(np.int32, order="C")
        return Graph(Keys(range(len(self.labels))), source, target, self.scores.astype(float), "similarity")

    def get_record_sources(self) -> FloatArray | None:
        return None if self.sources is None else np.where(self.sources < 0, np.nan, self.sources)


def load_labeled_pairs(directory: Path) -> dict[str, LabeledPairs]:
    """Read each ``.npz`` file with the arrays ``edges``, ``weights``, ``labels`` and optionally ``source``."""
    datasets = {}
    for path in sorted(directory.glob("*.npz")):
        with np.load(path) as arrays:
            edges = np.sort(arrays["edges"], axis=1)
            order = np.lexsort(edges.T[::-1])
            scores, labels = arrays["weights"][order].astype(float), arrays["labels"].astype(np.int64)
            datasets[path.stem] = LabeledPairs(edges[order], scores, labels, arrays.get("source"))
    return datasets


def draw_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_entities(rng: np.random.Generator, n_records: int) -> tuple[IntArray, IntArray | None]:
    """Return the sorted entity labels and the sources (or None) of about ``n_records`` records."""
    kind = rng.choice(
        ["two_sources", "many_sources", "one_clean_source", "few", "uniform", "heavy_tail"],
        p=[0.24, 0.08, 0.06, 0.2, 0.17, 0.25],
    )
    if kind in ("two_sources", "many_sources"):
        n_sources = 2 if kind == "two_sources" else rng.integers(3, 7)
        is_present = rng.random((n_records, n_sources)) < rng.uniform(0.3, 1.3, n_sources)
        is_present |= rng.random((n_records, 1)) < rng.choice([0, rng.random(), 0.95])
        is_single = rng.random(n_records) < rng.choice([0, rng.uniform(0, 0.93)], p=[0.3, 0.7])
        only_source = rng.choice(n_sources, is_single.sum(), p=rng.dirichlet(np.full(n_sources, 2.0)))
        is_present[is_single] = np.eye(n_sources, dtype=bool)[only_source]
        labels, sources = np.nonzero(is_present)
        return np.unique(labels[:n_records], return_inverse=True)[1], sources[:n_records]
    if kind == "uniform":
        sizes = rng.integers(1, rng.integers(3, 25), n_records) + rng.integers(0, 3)
    elif kind == "heavy_tail":
        sizes = np.ceil(rng.lognormal(rng.uniform(0, 2.2), rng.uniform(0.7, 1.4), n_records)).astype(int)
        sizes = np.minimum(sizes, max(n_records // 8, 3))
    else:
        sizes = 1 + rng.geometric(rng.choice([rng.uniform(0.3, 1), 0.97]), n_records)
    if kind in ("few", "one_clean_source") or rng.random() < 0.3:
        sizes[rng.random(n_records) < rng.uniform(0.2, 0.97)] = 1
    labels = np.repeat(np.arange(n_records), sizes)[:n_records]
    if kind != "one_clean_source":
        return labels, None
    is_clean = (np.diff(labels, prepend=-1) > 0) & (rng.random(n_records) < np.where(sizes[labels] > 1, 0.95, 0.1))
    return labels, np.where(is_clean, 0, -1)


def simulate_token_vectors(rng: np.random.Generator, labels: IntArray, sources: IntArray | None) -> sparse.csr_array:
    """Return unit TF-IDF rows of corrupted token lists. Entities of one family share tokens, as product lines do."""
    n_records, n_entities, n_tokens = len(labels), labels.max() + 1, int(draw_log_uniform(rng, 4, 22))
    vocabulary_size = int(draw_log_uniform(rng, 300, 20_000))
    frequencies = (np.arange(vocabulary_size) + 2.0) ** -rng.uniform(0.7, 1.3)

    def draw_tokens(n_rows: int) -> IntArray:
        return rng.choice(vocabulary_size, (n_rows, n_tokens), p=frequencies / frequencies.sum())

    tokens = draw_tokens(n_entities)
    distinctness = np.bincount(labels)[:, None] ** -0.15  # a frequently recorded entity has a distinctive name
    for mean_size, shared in ((draw_log_uniform(rng, 3, 40), 0.45), (draw_log_uniform(rng, 0.2, 4), 0.9)):
        n_families = int(n_entities / mean_size) + 1
        family = rng.choice(n_families, n_entities, p=rng.dirichlet(np.full(n_families, 0.8)))
        shared_rate = rng.uniform(0.2, 1) * shared * rng.uniform(0.5, 1.1, n_families)
        is_shared = (rng.random((n_families, n_tokens)) < shared_rate[:, None])[family]
        is_shared &= rng.random(tokens.shape) < 0.92 * distinctness
        tokens = np.where(is_shared, draw_tokens(n_families)[family], tokens)
    weights = rng.uniform(0.5, 1.3, tokens.shape) * (rng.random(tokens.shape) < rng.uniform(0.6, 1.2, (n_entities, 1)))
    weights[:, 0] = 1
    tokens, weights = tokens[labels], weights[labels]

    noise = draw_log_uniform(rng, 0.04, 0.4) * (rng.gamma(2.5, 0.4, n_entities) / distinctness[:, 0])[labels]
    shape = draw_log_uniform(rng, 0.7, 5)
    error_rate = np.minimum(noise * rng.gamma(shape, 1 / shape, n_records), 0.7)[:, None]
    is_dropped = rng.random(tokens.shape) < error_rate * rng.uniform(0.3, 1)
    extra_tokens = draw_tokens(n_records)
    if sources is not None:  # each source has a style of its own
        is_styled = rng.random(tokens.shape) < rng.uniform(0, 0.8)
        extra_tokens = np.where(
            is_styled, vocabulary_size + 20 * (sources[:, None] + 1) + extra_tokens % 20, extra_tokens
        )
    has_extra = rng.random(tokens.shape) < error_rate * rng.uniform(0.1, 0.8)
    typo_share = (rng.random(tokens.shape) < error_rate * rng.uniform(0, 1.5)) * rng.uniform(0.2, 0.7, tokens.shape)
    copy_rate = rng.uniform(0.2, 1) * (sources is None)  # a copy inherits errors, which gives variants of an entity
    fidelity = rng.uniform(0.75, 0.98)
    first_member = np.searchsorted(labels, labels)
    for record in np.flatnonzero((rng.random(n_records) < copy_rate) & (first_member < np.arange(n_records))):
        original, is_copied = rng.integers(first_member[record], record), rng.random(n_tokens) < fidelity
        for array in (is_dropped, extra_tokens, has_extra, typo_share):
            array[record, is_copied] = array[original, is_copied]
    is_dropped[np.arange(n_records), (weights * ~is_dropped).argmax(axis=1)] = False
    weights = weights * ~is_dropped
    unique_tokens = vocabulary_size + 200 + np.arange(n_records)[:, None]
    columns = np.hstack([tokens, extra_tokens, unique_tokens])
    typo_weights = np.sqrt((weights**2 * typo_share).sum(axis=1, keepdims=True))
    values = np.hstack([weights * np.sqrt(1 - typo_share), has_extra * 0.8, typo_weights * 0.8])
    values *= 1 + np.log((n_records + 1) / (1 + np.bincount(columns.ravel(), values.ravel() > 0)))[columns].clip(0)
    rows = np.repeat(np.arange(n_records), columns.shape[1])
    vectors = sparse.csr_array((values.ravel(), (rows, columns.ravel())), dtype=np.float32)
    return sparse.diags_array(1 / np.sqrt(vectors.power(2).sum(axis=1))) @ vectors


def simulate_text_pairs(rng: np.random.Generator, n_records: int) -> LabeledPairs:
    """Cosines of each record's nearest neighbors, above a minimum score."""
    labels, sources = draw_entities(rng, n_records)
    vectors = simulate_token_vectors(rng, labels, sources)
    cosines = (vectors @ vectors.T).toarray()
    np.fill_diagonal(cosines, 0)
    if sources is not None and rng.random() < 0.25:
        cosines[(sources[:, None] == sources) & (sources >= 0)] = 0
    n_neighbors = min(rng.choice([1, 2, 5, 10, 20, 50], p=[0.05, 0.03, 0.1, 0.6, 0.13, 0.09]), len(labels) - 1)
    neighbors = np.argpartition(-cosines, n_neighbors, axis=1)[:, :n_neighbors]
    edges = deduplicate_edges(np.repeat(np.arange(len(labels)), n_neighbors), neighbors.ravel())
    scores = cosines[*edges.T].clip(0, 1).astype(float) ** rng.uniform(0.6, 1.0)  # n-grams overlap more than tokens
    is_kept = scores >= rng.choice([0.3, rng.uniform(0.1, 0.65)], p=[0.6, 0.4])
    edges, scores = edges[is_kept], scores[is_kept]
    if rng.random() < 0.2:  # embeddings and edit distances occupy the top of the range
        scores = 1 - (1 - scores) * rng.uniform(0.25, 0.8)
    return LabeledPairs(edges, scores, labels, sources)


def simulate_matcher_pairs(rng: np.random.Generator, n_records: int) -> LabeledPairs:
    """Match weights or probabilities of a trained matcher, which is often overconfident and biased."""
    edges, cosines, labels, sources = simulate_text_pairs(rng, n_records)
    is_match = labels[edges[:, 0]] == labels[edges[:, 1]]
    if is_match.all() or not is_match.any():
        return LabeledPairs(edges, cosines, labels, sources)
    quality = rng.gamma(4, 0.25, len(labels))[edges].min(axis=1)
    evidence = cosines / (cosines.std() + 0.01) * rng.uniform(0.2, 1) + rng.normal(0, 0.6, len(edges))
    evidence += is_match * quality * rng.uniform(1, 6)
    boundary = np.quantile(evidence, 1 - is_match.mean()) + rng.normal(0, 0.6)
    weights = (evidence - boundary) * draw_log_uniform(rng, 1.5, 8)
    is_kept = weights > rng.choice([-np.inf, -10, -4, 0], p=[0.5, 0.2, 0.2, 0.1])
    scores = weights if rng.random() < 0.5 else expit(weights * np.log(2))
    return LabeledPairs(edges[is_kept], scores[is_kept], labels, sources)


def simulate_planted_pairs(rng: np.random.Generator, n_records: int) -> LabeledPairs:
    """Dense groups among random links, as in fraud rings. The scores may be counts, or all equal."""
    labels, sources = draw_entities(rng, n_records)
    is_ring_graph = rng.random() < 0.4 and n_records > 100
    if is_ring_graph:
        sizes = rng.integers(3, rng.integers(6, 16), n_records)
        sizes[rng.random(n_records) > draw_log_uniform(rng, 0.004, 0.05)] = 1
        sizes[0] = 6
        labels, sources = np.repeat(np.arange(n_records), sizes)[:n_records], None
    elif n_records > 500 and sources is None and rng.random() < 0.3:
        labels = np.maximum(labels - labels[rng.integers(100, 400)], 0)  # one entity of hundreds
    true_edges = np.argwhere(np.triu(labels[:, None] == labels, 1))
    keep_rate = np.minimum(rng.uniform(0.45, 1.3), rng.choice([8, 20, 60, 200]) / np.bincount(labels)[labels])
    true_edges = true_edges[rng.random(len(true_edges)) < keep_rate[true_edges[:, 0]]]
    n_false = rng.poisson(len(labels) * draw_log_uniform(rng, 0.2 if is_ring_graph else 0.01, 3))
    popularity = rng.lognormal(0, rng.choice([0, rng.uniform(0, 1.5)]), len(labels))
    popularity[rng.integers(len(labels))] += popularity.sum() * (rng.random() < 0.1)  # a hub
    edges = deduplicate_edges(
        *np.vstack([true_edges, rng.choice(len(labels), (n_false, 2), p=popularity / popularity.sum())]).T
    )
    if is_ring_graph and rng.random() < 0.3:  # an identifier that many unrelated accounts share gives weak cliques
        group = rng.integers(0, len(labels) // rng.integers(2, 10), len(labels))
        edges = deduplicate_edges(*np.vstack([edges, np.argwhere(np.triu(group[:, None] == group, 1))]).T)
        kind = rng.choice(["continuous", "counts"])
    else:
        kind = rng.choice(
            ["continuous", "counts", "equal"], p=[0.5, 0.25, 0.25] if is_ring_graph else [0.84, 0.04, 0.12]
        )
    is_match = labels[edges[:, 0]] == labels[edges[:, 1]]
    if kind == "equal":
        return LabeledPairs(edges, np.ones(len(edges)), labels, sources)
    if kind == "counts":
        scores = 1.0 + rng.poisson(np.where(is_match, rng.uniform(0.5, 3), rng.uniform(0, 0.15)))
        return LabeledPairs(edges, scores, labels, sources)
    true_mean = rng.uniform(0.7, 0.96)
    false_mean = rng.uniform(0.08, true_mean - 0.1)
    means = np.where(
        is_match | (rng.random(len(edges)) < rng.choice([0, 0.03, min(0.1 * len(labels) / (n_false + 1), 0.7)])),
        true_mean,
        false_mean,
    )
    concentration = draw_log_uniform(rng, 6, 80) if rng.random() < 0.8 else draw_log_uniform(rng, 100, 1e7)
    return LabeledPairs(edges, rng.beta(means * concentration, (1 - means) * concentration).round(3), labels, sources)


def deduplicate_edges(source: IntArray, target: IntArray) -> IntArray:
    """Return the distinct unordered pairs, sorted and without self-loops."""
    codes = np.unique(
        (np.minimum(source, target).astype(np.int64) << 32 | np.maximum(source, target))[source != target]
    )
    return np.column_stack([codes >> 32, codes & 0xFFFFFFFF])


def simulate_pairs(rng: np.random.Generator) -> LabeledPairs:
    """Draw one data set of a random kind. A third are tiny, and half of those that have sources reveal them."""
    is_tiny = rng.random() < 1 / 3
    simulators = [simulate_text_pairs, simulate_matcher_pairs, simulate_planted_pairs]
    simulate = simulators[rng.choice(3, p=[0.2, 0.2, 0.6] if is_tiny else [0.6, 0.15, 0.25])]
    pairs = simulate(rng, int(draw_log_uniform(rng, 3, 100) if is_tiny else draw_log_uniform(rng, 300, 1200)))
    if simulate is not simulate_text_pairs and len(np.unique(pairs.scores)) > 1 and rng.random() < 0.1:
        # Data without any match must give no entities.
        is_false = np.not_equal(*pairs.labels[pairs.edges].T)
        pairs = pairs._replace(edges=pairs.edges[is_false], scores=pairs.scores[is_false])
    return pairs if rng.random() < 0.5 else pairs._replace(sources=None)


def perturb_pairs(rng: np.random.Generator, pairs: LabeledPairs, n_records: int) -> LabeledPairs:
    """Return a variant of a real data set: fewer records, more singletons, a higher minimum score or another scale."""
    edges, scores, labels, sources = pairs
    is_kept = rng.random(len(labels)) < rng.choice([1, rng.uniform(0.4, 1)])
    if rng.random() < 0.4:
        order = rng.permutation(len(labels))
        is_first = np.zeros(len(labels), bool)
        is_first[order[np.unique(labels[order], return_index=True)[1]]] = True
        is_kept &= is_first | (rng.random(labels.max() + 1) < rng.uniform(0.1, 0.9))[labels]
    if len(labels) > n_records:  # a breadth-first region keeps the confusable neighbors of its records
        matrix = sparse.coo_array((scores, tuple(edges.T)), shape=(len(labels),) * 2).tocsr()
        region = sparse.csgraph.breadth_first_order(matrix, edges[rng.integers(len(edges)), 0], False, False)
        region_labels = np.concatenate(
            [labels[region[: n_records // 6]], labels[rng.choice(len(labels), n_records // 6)]]
        )
        is_kept &= np.isin(labels, region_labels)
    is_edge_kept = is_kept[edges].all(axis=1) & (scores >= rng.choice([0, np.quantile(scores, rng.uniform(0, 0.3))]))
    scores = scores[is_edge_kept] ** rng.uniform(0.75, 1.3)
    if rng.random() < 0.15:
        scores = (scores - np.quantile(scores, rng.uniform(0.2, 0.7))) * rng.uniform(10, 40)
    sources = sources[is_kept] if sources is not None and rng.random() < 0.5 else None
    return LabeledPairs((np.cumsum(is_kept) - 1)[edges[is_edge_kept]], scores, labels[is_kept], sources)
