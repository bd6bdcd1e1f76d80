"""Train the networks of ``resolve_entities`` on simulated data sets and on variants of real ones.

Run ``python -m benchmarks.quality.entity_training DIRECTORY``, which rewrites ``graphclust/entities/model.npz``.
It takes about two minutes. ``benchmarks.quality.entities --holdout`` measures on data that training did not see.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

from benchmarks.quality.entity_simulation import LabeledPairs, load_labeled_pairs, perturb_pairs, simulate_pairs
from graphclust.core.typing import FloatArray, IntArray
from graphclust.entities.calibration import compute_calibration_features
from graphclust.entities.constraints import Constraints, validate_constraints
from graphclust.entities.inference import Inference
from graphclust.entities.link_forest import NO_LINK, build_link_forest
from graphclust.entities.model import MODEL_PATH, EntityModel, Network
from graphclust.entities.resolution import create_inference
from graphclust.entities.scored_pairs import ScoredPairs
from graphclust.graph.edge_shards import collect_edges

N_SIMULATED, N_VARIANTS, N_VARIANT_RECORDS = 2400, 40, 3200
ROWS_PER_DATASET, REAL_WEIGHT = 300, 3
HIDDEN_SIZES, N_STEPS, BATCH_SIZE = (48, 24), 15_000, 512
LEARNING_RATE, WEIGHT_DECAY = 0.01, 0.03
CONTEXT_NOISE = 0.2  # standard deviations; keeps the networks from recognizing a data set by its context


class Example(NamedTuple):
    """One training data set. ``origin`` names the real data set of which it is a variant."""

    origin: str | None
    pairs: ScoredPairs
    constraints: Constraints
    labels: IntArray


class Rows(NamedTuple):
    """Training rows of one data set, with their sampling weights."""

    features: FloatArray
    context: FloatArray
    targets: FloatArray
    weights: FloatArray


def create_examples(real_datasets: dict[str, LabeledPairs]) -> list[Example]:
    rng = np.random.default_rng(0)
    datasets = [(None, simulate_pairs(rng)) for _ in range(N_SIMULATED)]
    for name, dataset in real_datasets.items():
        datasets += [(name, perturb_pairs(rng, dataset, N_VARIANT_RECORDS)) for _ in range(N_VARIANTS)]
    examples = []
    for origin, dataset in datasets:
        graph = dataset.to_graph()
        constraints = validate_constraints(graph.keys, dataset.get_record_sources(), None, None)
        examples.append(Example(origin, create_inference(graph, constraints, None).pairs, constraints, dataset.labels))
    return [example for example in examples if example.pairs.n_pairs]


def collect_pair_rows(inference: Inference, labels: IntArray) -> Rows:
    pairs, sample = inference.pairs, inference.pairs.sample
    is_match = labels[sample.source] == labels[sample.target]
    return Rows(sample.features, pairs.context, is_match, np.sqrt(pairs.sample_weights))


def collect_merge_rows(inference: Inference, labels: IntArray) -> Rows:
    """The target of a merge is the share of true matches among all pairs across it."""
    exclusions = inference.constraints.exclusions
    merges = inference.agglomerate(exclusions)
    order = np.linspace(1, 0, len(merges.pairs))
    dendrogram = build_link_forest(inference.get_records(merges), order, exclusions, inference.centralities)
    label_counts, n_matches = [Counter([label]) for label in labels.tolist()], []
    for large, small in dendrogram.cores.tolist():
        n_matches.append(sum(count * label_counts[large][label] for label, count in label_counts[small].items()))
        label_counts[large].update(label_counts[small])
    pair_counts = dendrogram.pair_counts
    return Rows(merges.features, inference.merge_context, np.array(n_matches) / pair_counts, pair_counts**0.75)


def collect_calibration_rows(inference: Inference, labels: IntArray) -> Rows:
    forest, graph = inference.build_forest(), collect_edges(inference.judged_pairs)
    links = forest.find_joining_links(graph.source, graph.target)
    pairs = np.flatnonzero(links != NO_LINK)
    features = compute_calibration_features(forest, links[pairs], graph.probabilities[pairs])
    return Rows(features, np.empty(0), labels[graph.source[pairs]] == labels[graph.target[pairs]], np.ones(len(pairs)))


def train_network(
    row_sets: Iterable[tuple[Rows, int]], hidden_sizes: tuple[int, ...], n_steps: int, rng: np.random.Generator
) -> Network:
    """Minimize the cross-entropy with AdamW, on a weighted sample of the rows of each data set."""
    input_blocks, target_blocks = [], []
    for rows, dataset_weight in row_sets:
        if n_rows := len(rows.targets):
            n_samples = dataset_weight * min(ROWS_PER_DATASET, 8 * n_rows)
            sample = rng.choice(n_rows, n_samples, p=rows.weights / rows.weights.sum())
            input_blocks.append(np.hstack([rows.features[sample], np.tile(rows.context, (n_samples, 1))], dtype="f"))
            target_blocks.append(rows.targets[sample])
    inputs, targets = np.vstack(input_blocks), np.concatenate(target_blocks, dtype="f")[:, None]
    mean, scale = inputs.mean(axis=0, dtype=float), inputs.std(axis=0, dtype=float) + 1e-6
    inputs = ((inputs - mean) / scale).astype("f")
    noise = CONTEXT_NOISE * rng.standard_normal((64, BATCH_SIZE, inputs.shape[1]), dtype="f")
    noise[..., : rows.features.shape[1]] = 0
    shapes = pairwise([inputs.shape[1], *hidden_sizes, 1])
    layers = [rng.standard_normal((n_inputs + 1, width), dtype="f") / n_inputs**0.5 for n_inputs, width in shapes]
    moments = [np.zeros((2, *layer.shape)) for layer in layers]
    for step in range(1, n_steps + 1):
        batch = rng.integers(len(inputs), size=BATCH_SIZE)
        activations = [inputs[batch] + noise[step % len(noise)]]
        for layer in layers[:-1]:
            activations.append(np.maximum(activations[-1] @ layer[:-1] + layer[-1], 0))
        errors = (expit(activations[-1] @ layers[-1][:-1] + layers[-1][-1]) - targets[batch]) / BATCH_SIZE
        rate = LEARNING_RATE * min(step / 100, 1) * (1 - step / n_steps)
        for layer, (momentum, variance), values in zip(layers[::-1], moments[::-1], activations[::-1], strict=True):
            gradient = np.vstack([values.T @ errors, errors.sum(axis=0)])
            errors = (errors @ layer[:-1].T) * (values > 0)
            momentum += 0.1 * (gradient + 1e-30 - momentum)  # the offset avoids slow subnormal numbers
            variance += 0.01 * (gradient**2 - variance)
            layer -= rate * (momentum / (np.sqrt(variance) + 1e-7) + WEIGHT_DECAY * layer)
    layers[0][:-1] /= scale[:, None]
    layers[0][-1] -= mean @ layers[0][:-1]
    return Network(tuple(layers))


@threadpool_limits.wrap(limits=1)
def train_model(examples: list[Example]) -> EntityModel:
    """Train each network on the output of those before it."""
    rng, model = np.random.default_rng(0), EntityModel(*[Network(())] * 3)
    stages: list[tuple[str, Callable[[Inference, IntArray], Rows], tuple[int, ...], int]] = [
        ("pair", collect_pair_rows, HIDDEN_SIZES, N_STEPS),
        ("merge", collect_merge_rows, HIDDEN_SIZES, N_STEPS),
        ("calibration", collect_calibration_rows, (), N_STEPS // 5),
    ]
    for name, collect_rows, hidden_sizes, n_steps in stages:
        row_sets = (
            (collect_rows(Inference(pairs, constraints, model), labels), REAL_WEIGHT if origin else 1)
            for origin, pairs, constraints, labels in examples
        )
        model = model._replace(**{name: train_network(row_sets, hidden_sizes, n_steps, rng)})
    return model


def main(directory: Path) -> None:
    networks = train_model(create_examples(load_labeled_pairs(directory)))._asdict()
    layers = {f"{name}_{index}": layer for name in networks for index, layer in enumerate(networks[name].layers)}
    np.savez(MODEL_PATH, allow_pickle=False, **layers)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
