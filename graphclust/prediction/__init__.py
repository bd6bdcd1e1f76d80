"""Label new nodes from a result, for the estimators and Neo4j alike."""
