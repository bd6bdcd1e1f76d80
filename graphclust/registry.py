"""The registry of clustering methods: each one's function, options and capabilities.

It drives the command line, the Neo4j adapter, the procedures and the reference, so no other module tests a method's
name. It imports nothing heavy, so that ``graphclust --help`` is quick. Defaults are in the functions' signatures only.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import signature
from pkgutil import resolve_name
from typing import Any, Literal

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.options import ENSEMBLE_MEMBERS, OBJECTIVES, Option, PredictionRule
lazy from graphclust.partition.result import Result


@dataclass(frozen=True)
class Method:
    """A public function that takes data first and returns a ``Result``.

    Attributes
    ----------
    name : str
        The name on the command line, in Cypher and in ``Result.method``.
    function_path : str
        The function, as ``module:name``.
    summary : str
        One sentence for help texts.
    options : tuple of Option
        The keywords that every interface offers.
    input_types : tuple of {"graph", "points", "table"}
        The accepted inputs. A table is a DataFrame whose columns may hold text and missing values.
    required_options : tuple of str
        The options that have no default.
    weight_domain : {"positive", "signed", "scores"}
        The edge weights that the method accepts, as ``graph.conversion.convert_data`` defines them.
    coclustering_type : {"memberships", "partitions", "pairs"} or None
        The source of pair probabilities: each node's cluster probabilities, several partitions, or a probability for
        each input pair. None if a result has no confidences and no consensus edges.
    has_fixed_labels : bool
        Whether the labels follow from the options, so that a rerun must not match them to the earlier labels.
    is_balanced : bool
        Whether the groups are similar to each other, so that scores of their separation do not apply.
    cluster_noun : str
        The word for one cluster in messages and reports.
    prediction_rule : {"vote", "nearest", "threshold", "diameter", "constrained"} or None
        How a new node gets a label: by a weighted vote of its neighbors, or from its nearest neighbor, either
        unconditionally, within the result's threshold, or within the result's maximum diameter. "constrained" is entity
        resolution with the existing labels fixed.
    assign_refusal : str or None
        Why new nodes cannot be added to a stored run, and the remedy. ``{name}`` stands for the run's name.
    memory_estimator_path : str or None
        The function that estimates the working memory from the data, as ``module:name``.
    """

    name: str
    function_path: str
    summary: str
    options: tuple[Option, ...]
    input_types: tuple[Literal["graph", "points", "table"], ...] = ("graph", "points")
    required_options: tuple[str, ...] = ()
    weight_domain: Literal["positive", "signed", "scores"] = "positive"
    coclustering_type: Literal["memberships", "partitions", "pairs"] | None = None
    has_fixed_labels: bool = False
    is_balanced: bool = False
    cluster_noun: str = "cluster"
    prediction_rule: PredictionRule | None = None
    assign_refusal: str | None = None
    memory_estimator_path: str | None = None

    @property
    def function(self) -> Callable[..., Result]:
        """The public function, imported on first use."""
        return resolve_name(self.function_path)

    @property
    def function_name(self) -> str:
        """The name under which ``graphclust`` exports the function."""
        return self.function_path.partition(":")[2]

    @property
    def plural_cluster_noun(self) -> str:
        """The plural of ``cluster_noun``."""
        return f"{self.cluster_noun[:-1]}ies" if self.cluster_noun.endswith("y") else f"{self.cluster_noun}s"

    @property
    def has_probabilities(self) -> bool:
        """Whether a result has confidences and consensus edges."""
        return self.coclustering_type is not None

    @property
    def supports_previous(self) -> bool:
        """Whether the function updates an earlier result that it is given as ``previous``."""
        return "previous" in signature(self.function).parameters

    @property
    def accepts_features(self) -> bool:
        """Whether the function clusters a graph together with its node ``features``."""
        return "features" in signature(self.function).parameters

    def estimate_memory(self, data: Any) -> float:
        """Return the bytes of working memory for ``data``, or 0 if they are of the order of the data's own size."""
        return resolve_name(self.memory_estimator_path)(data) if self.memory_estimator_path else 0

    def get_option(self, name: str) -> Option:
        """Return the option of this name or alias. An unknown name raises ``InputError`` with a suggestion."""
        options = {key: option for option in self.options for key in (option.name, option.alias) if key}
        return options[validation.validate_choice(f"option of the {self.name} method", name, options)]

    def validate_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options that are not None, under their full names. The function validates their values.

        Raises
        ------
        InputError
            If an option is unknown, or a required one is missing.
        """
        given = {self.get_option(name).name: value for name, value in options.items() if value is not None}
        for name in self.required_options:
            if name not in given:
                raise InputError(f"The {self.name} method needs the option {name}: {self.get_option(name).help}")
        return given

    def run(self, data: Any, options: Mapping[str, Any]) -> Result:
        """Validate ``options`` and call the function on a ``Graph``, ``Points`` or a table."""
        return self.function(data, **self.validate_options(options))


_FOREST_MEMORY = "graphclust.forest.clustering.api:estimate_forest_memory"
_RERUN = "Run it again: clusters that persist keep their numbers"
_SEED = Option("seed", "int", "Seed of the random numbers. The same seed gives the same result.")
_OPTIONAL_N_CLUSTERS = Option(
    "n_clusters", "int", "The number of clusters. Left out, it is chosen from the data.", alias="k"
)
_MIN_CLUSTER_SIZE = Option("min_cluster_size", "int", "The minimum number of nodes in a cluster.")
_FRACTION = Option("fraction", "float", "The limit as a fraction of the largest distance in the data.")

_METHODS = (
    Method(
        "forest",
        "graphclust.forest.clustering.api:forest_clusters",
        "Clusters with confidences and consensus edges, from random spanning forests.",
        (
            _OPTIONAL_N_CLUSTERS,
            _MIN_CLUSTER_SIZE,
            Option("hierarchy", "bool", "Also give nested partitions, from coarse to fine."),
            Option("max_cluster_size", "int", "The maximum number of nodes in a cluster of the finest level."),
            Option("previous", "result", "An earlier result. Clusters that the changes do not touch stay as they are."),
            _SEED,
        ),
        coclustering_type="memberships",
        prediction_rule="vote",
        memory_estimator_path=_FOREST_MEMORY,
    ),
    Method(
        "mst",
        "graphclust.linkage.cuts:mst_clusters",
        "Exactly k clusters, by dropping the weakest edges of the minimum spanning forest.",
        (Option("n_clusters", "int", "The number of clusters.", alias="k"), _MIN_CLUSTER_SIZE),
        required_options=("n_clusters",),
        weight_domain="signed",
        prediction_rule="nearest",
    ),
    Method(
        "threshold",
        "graphclust.linkage.cuts:threshold_clusters",
        "Join the nodes that are closer than a threshold.",
        (
            Option("r", "float", "Join distances below this, or similarities above it.", alias="threshold"),
            _FRACTION,
            Option("inclusive", "bool", "Also join pairs that are exactly at the threshold."),
        ),
        weight_domain="signed",
        prediction_rule="threshold",
    ),
    Method(
        "diameter",
        "graphclust.linkage.diameter:diameter_clusters",
        "Clusters in which no two nodes are further apart than a cap.",
        (Option("max_diameter", "float", "The largest distance allowed within a cluster."), _FRACTION),
        prediction_rule="diameter",
        assign_refusal=f"a new member could exceed max_diameter. {_RERUN}",
    ),
    Method(
        "entities",
        "graphclust.entities.resolution:resolve_entities",
        "Entities from the scored pairs of any matcher, with probabilities and a review queue.",
        (
            Option("threshold", "float", "Trust this score as the limit of a match. Left out, the model decides."),
            Option("record_sources", "column", "Each record's duplicate-free source. No entity has two of one source."),
            Option("must_link", "pairs", "Pairs of records that are the same entity."),
            Option("cannot_link", "pairs", "Pairs of records that are different entities."),
            Option("decisions", "decisions", "A table of reviewed pairs: source, target and decision."),
        ),
        input_types=("graph",),
        weight_domain="scores",
        coclustering_type="pairs",
        cluster_noun="entity",
        prediction_rule="constrained",
        memory_estimator_path="graphclust.entities.resolution:estimate_entity_memory",
    ),
    Method(
        "consensus",
        "graphclust.consensus.combine:consensus_clusters",
        "Combine existing partitions, one in each column or property.",
        (
            _OPTIONAL_N_CLUSTERS,
            Option("weights", "floats", "One weight for each partition."),
            Option(
                "refine", "bool", "After the cut, move each item to the cluster that the runs most often put it in."
            ),
            _SEED,
        ),
        input_types=("table",),
        coclustering_type="partitions",
        prediction_rule="vote",
        assign_refusal=f"its nodes have no neighbors to vote. {_RERUN}",
    ),
    Method(
        "ensemble",
        "graphclust.ensemble.clustering:ensemble_clusters",
        "Run several clustering methods and combine them.",
        (
            _OPTIONAL_N_CLUSTERS,
            Option("members", "strs", "The methods to run.", choices=ENSEMBLE_MEMBERS),
            Option("n_runs", "int", "The number of runs in all."),
            Option("subsample", "float", "The share of the nodes that each run sees."),
            _SEED,
        ),
        coclustering_type="partitions",
        prediction_rule="vote",
        memory_estimator_path=_FOREST_MEMORY,
    ),
    Method(
        "anticluster",
        "graphclust.anticluster.api:anticlusters",
        "Groups that are as alike as possible, for experiments, batches and folds.",
        (
            Option("n_groups", "int", "The number of groups, of equal size.", alias="k"),
            Option("sizes", "ints", "The size of each group."),
            Option("objective", "str", "What to balance.", choices=OBJECTIVES),
            Option("categories", "columns", "Spread the values of these columns evenly over the groups."),
            Option("must_link", "column", "Items with the same value in this column share a group."),
            Option("cannot_link", "column", "Items with the same value in this column never share a group."),
            Option("assigned", "column", "The groups of items that are already assigned; empty for new items."),
            Option("standardize", "bool", "Scale each column to unit variance."),
            Option("slack", "int", "How many items a group's size or its count of a category may be off."),
            Option("budget", "float", "Search effort, as a multiple of the default."),
            _SEED,
        ),
        input_types=("graph", "points", "table"),
        has_fixed_labels=True,
        is_balanced=True,
        cluster_noun="group",
        assign_refusal="groups must stay balanced. Run it again with assigned={name!r}, which keeps the old groups",
    ),
)

METHODS: Mapping[str, Method] = {method.name: method for method in _METHODS}


def get_method(name: str) -> Method:
    """Return the method of this name. An unknown name raises ``InputError`` with a suggestion."""
    return METHODS[validation.validate_choice("method", name, METHODS)]
