"""What every stage shares: indices, element types, names, signatures and the cache."""
