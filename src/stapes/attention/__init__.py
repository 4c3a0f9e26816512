"""Encoder-decoder models. One search serves them all; a family supplies its features, prompt and step."""
