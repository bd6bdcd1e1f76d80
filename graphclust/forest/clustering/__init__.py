"""The stages of ``forest_clusters``. ``pipeline`` runs them in order, and ``constants`` holds every tuned value."""
