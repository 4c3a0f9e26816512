"""Zipformer transducers, streaming and offline."""
