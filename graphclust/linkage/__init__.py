"""The minimum spanning forest, its cuts by number and by threshold, and clusters of bounded diameter."""
