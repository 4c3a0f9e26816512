"""Building, checking and caching the faster form of a model."""
