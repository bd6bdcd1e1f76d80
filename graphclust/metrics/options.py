"""The options of ``evaluate`` for the command line and the procedure. Imports no numerical library."""

from graphclust.core.options import Option

EVALUATION_OPTIONS = (
    Option("sample", "int", "Estimate the silhouette and the intra-cluster distances from this many items."),
    Option("exact", "bool", "Also compute the scores that are slow at this size."),
    Option("noise", "str", "The label that means noise, not a cluster."),
    Option("truth_noise", "str", "The true label of the items that are not to be scored."),
    Option("skip_missing", "bool", "Exclude items without a label instead of raising an error."),
    Option("seed", "int", "Seed of the sample."),
)
