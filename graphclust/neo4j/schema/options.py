"""The options that say how to write, for the command line and the procedures. It imports nothing heavy."""

from graphclust.core.options import Option

WRITE_OPTIONS = (
    Option("name", "str", "The name of the run, and of the property that holds the cluster."),
    Option("replace", "bool", "Replace a run of this name that was made from a different selection."),
    Option(
        "relationships",
        "bool",
        "Also attach CO_CLUSTERED and TYPICAL_MEMBER relationships to your nodes. A rerun keeps the run's choice.",
    ),
    Option("incremental", "bool", "False makes a rerun cluster afresh, instead of updating the stored result."),
    Option("describe", "bool", "Store a generated title on each cluster node. A rerun keeps the run's choice."),
    Option("attributes", "strs", "The node properties from which to generate titles. Default: all of yours."),
)
