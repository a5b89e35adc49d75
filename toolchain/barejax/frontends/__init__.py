"""From a function or a model file to StableHLO and a C signature."""
