"""The Java toolchain, Neo4j's jars and the directory of a private server."""
