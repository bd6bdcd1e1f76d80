"""Read a selection of nodes and relationships as a graph, points or a table."""
