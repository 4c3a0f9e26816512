"""Whisper, run from graphs that are written from its published weights."""
