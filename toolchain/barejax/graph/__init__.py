"""From StableHLO to a graph of a dozen kinds of operation on real tensors."""
