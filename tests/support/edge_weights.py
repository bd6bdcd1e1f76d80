"""The edges of a ``Graph`` in a form that tests can compare."""


def get_edge_weights(graph):
    """Return the weight of each edge, keyed by its sorted pair of node keys."""
    keys = graph.keys.as_list
    edges = zip(graph.source, graph.target, graph.weight, strict=True)
    return {tuple(sorted((keys[source], keys[target]))): weight for source, target, weight in edges}
