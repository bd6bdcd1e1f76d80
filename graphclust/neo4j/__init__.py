"""Read graphs and vectors from Neo4j, and write results back. Names load on first use."""

lazy from graphclust.neo4j.database import Database, connect
lazy from graphclust.neo4j.server.local import local_server

__all__ = ["Database", "connect", "local_server"]
