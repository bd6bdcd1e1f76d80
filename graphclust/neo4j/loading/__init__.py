"""Load graphs, points and tables into Neo4j."""
