"""The ``Store`` protocol, its Bolt implementation, and Cypher quoting and batching."""
