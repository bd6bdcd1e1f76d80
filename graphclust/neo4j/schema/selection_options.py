"""The options that say what to read, for the command line and the procedures. It imports nothing heavy."""

from graphclust.core.options import METRICS, Option

SELECTION_OPTIONS = (
    Option("label", "strs", "Select the nodes that have any of these labels."),
    Option(
        "relationship",
        "strs",
        "Select the relationships of these types, each with an optional weight. Default: all but graphclust's own.",
    ),
    Option("similarity", "str", "The relationship property in which larger means closer."),
    Option("distance", "str", "The relationship property in which larger means further apart."),
    Option("weighted", "bool", "False ignores the relationships' properties."),
    Option("combine", "str", "How parallel relationships merge.", choices=("min", "max", "sum", "mean")),
    Option("through", "strs", "Link nodes by the neighbors with these labels that they share."),
    Option("vector", "str", "The node property that holds a list of numbers or a VECTOR."),
    Option("properties", "strs", "The node properties to use as columns."),
    Option("point", "str", "The node property that holds a spatial point."),
    Option("metric", "str", "The distance between vectors.", choices=METRICS[:-1]),
    Option("query", "str", "Read-only Cypher that returns source and target, or node."),
    Option("key", "str", "A property that is unique and present on every node, or one for each label."),
    Option("skip_incomplete", "bool", "Omit nodes and relationships that lack a value, instead of refusing."),
)
