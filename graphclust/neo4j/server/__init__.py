"""A private Neo4j server in a child process."""
