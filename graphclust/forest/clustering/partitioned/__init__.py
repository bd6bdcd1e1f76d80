"""``forest_clusters`` on a graph that no process holds."""
