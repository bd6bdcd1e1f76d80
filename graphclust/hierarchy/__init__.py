"""Size-capped hierarchies of communities, and the incremental update of a previous result."""
