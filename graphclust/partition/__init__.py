"""``Result``, co-clustering probabilities, and the encoding, alignment and matching of labels."""
