"""Vocabularies, and the way from tokens to words and text."""
