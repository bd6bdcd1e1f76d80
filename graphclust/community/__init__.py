"""Community detection by the Leiden algorithm."""
