"""The declaration of an option, and the choice lists that the registry shares with the methods."""

from dataclasses import dataclass
from typing import Literal

OBJECTIVES = ("kplus", "variance", "diversity", "dispersion")
ENSEMBLE_MEMBERS = ("forest", "mst", "leiden", "kmeans")
METRICS = ("euclidean", "cosine", "manhattan", "haversine", "precomputed")

# "column" and "columns" name columns of a file or properties of nodes. The interface fetches them, and the function
# gets their values in node order: a Series for one, a DataFrame for several. "pairs" are pairs of node keys, which the
# interface reads from a file or from relationships of the named types. "result" (an earlier result) and "decisions"
# (a table of reviewed pairs) are files, which only the command line offers.
OptionKind = Literal[
    "int", "float", "bool", "str", "ints", "floats", "strs", "column", "columns", "pairs", "result", "decisions"
]
PredictionRule = Literal["vote", "nearest", "threshold", "diameter", "constrained"]


@dataclass(frozen=True)
class Option:
    """A keyword of a method's function, as the command line and Cypher offer it.

    Attributes
    ----------
    name : str
        The keyword.
    kind : OptionKind
        The type of its value.
    help : str
        One or two sentences for help texts.
    choices : tuple of str
        The allowed values, if they are a fixed set.
    alias : str or None
        A short name that the command line and Cypher also accept.
    """

    name: str
    kind: OptionKind
    help: str
    choices: tuple[str, ...] = ()
    alias: str | None = None
