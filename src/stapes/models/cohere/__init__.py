"""Cohere Transcribe, as onnx-community exports it."""
