"""The Python side of the Cypher procedures: their table, their worker, and their installation."""
