"""The transformer encoder and decoder that several families share, on the engine."""
